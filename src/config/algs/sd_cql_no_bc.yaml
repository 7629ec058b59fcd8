# Table 10: SD-CQL without the cloning term.
extends: sd_cql
bc_weight: 0
