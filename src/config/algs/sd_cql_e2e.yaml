# SD-CQL with all its losses, trained end to end. The same for every task set.
extends: sd_cql
name: sd_cql_e2e
lr: 0.003
update_unit: task_batch
weight_decay: 0.1
normalise_rewards: True
return_weighting: 1
mirror_share: 0.1

stop_gradient: False
bc_weight: 0.9
