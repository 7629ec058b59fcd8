# Table 10: SD-CQL without skill discovery. With no decoder, the value losses train the encoder.
extends: sd_cql
skill_dim: 0
stop_gradient: False
