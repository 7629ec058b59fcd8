# Table 10: SD-CQL with neither the cloning term nor skill discovery.
name: sd_cql_no_bc_sd
extends: sd_cql_no_sd
bc_weight: 0
