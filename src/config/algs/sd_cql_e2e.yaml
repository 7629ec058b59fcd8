# SD-CQL with all its losses, trained end to end. The same for every task set.
extends: sd_cql
lr_schedule: cosine
sequence_length: 8
update_unit: task_batch
weight_decay: 0.1
normalise_rewards: True
return_weighting: 2

stop_gradient: False
td_lambda: 0.9
target_update_interval: 20
bc_weight: 0.5 # in place of each task set's
cql_samples: 16
