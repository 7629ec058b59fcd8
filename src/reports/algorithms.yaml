# The order of a report's columns, and the look of each curve. Other algorithms follow by name.
bc_t: {colour: "#0072b2"}
bc_r: {colour: "#56b4e9"}
bc_best: {colour: "#56b4e9", dashes: ":"}
updet: {colour: "#cc79a7", dashes: "--"}
cfcql: {colour: "#666666", dashes: "--"}
omiga: {colour: "#882255", dashes: "--"}
odis: {colour: "#cc79a7"}
hissd: {colour: "#332288", dashes: "--"}
stairs: {colour: "#332288"}
sd_cql: {colour: "#d55e00"}
sd_cql_no_bc: {colour: "#d55e00", dashes: "--"}
sd_cql_no_sd: {colour: "#d55e00", dashes: ":"}
sd_cql_no_bc_sd: {colour: "#d55e00", dashes: "-."}
sd_cql_e2e: {colour: "#e69f00"}
qmix: {colour: "#666666"}
mappo: {colour: "#882255"}
relational: {colour: "#009e73"}
world_model: {colour: "#000000"}
