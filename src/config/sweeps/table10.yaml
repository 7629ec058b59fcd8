# The SD-CQL paper's Table 10, the ablations: 40 runs, 10 of them shared with table2.
algorithms: [sd_cql, sd_cql_no_bc, sd_cql_no_sd, sd_cql_no_bc_sd]
task_sets: [marine-single, marine-single-inv]
seeds: [1, 2, 3, 4, 5]
