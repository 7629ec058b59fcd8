# Table 10: SD-CQL with neither the cloning term nor skill discovery.
extends: sd_cql_no_sd
bc_weight: 0
