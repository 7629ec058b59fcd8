# Table 10: SD-CQL without the cloning term.
name: sd_cql_no_bc
extends: sd_cql
bc_weight: 0
