# SD-CQL with all its losses, trained end to end. The same for every task set.
extends: sd_cql
name: sd_cql_e2e
sequence_length: 4
update_unit: task_batch
optimizer: muon
weight_decay: 0.3
normalise_rewards: True
return_weighting: 2

stop_gradient: False
bc_weight: 0.95
cql_samples: 16
