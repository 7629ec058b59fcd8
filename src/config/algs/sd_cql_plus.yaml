# SD-CQL's learner with a smaller agent. --config=relational does better.
extends: sd_cql
lr: 0.01
lr_schedule: cosine
weight_decay: 0.5
mirror_share: 0.1
return_weighting: 1

td_lambda: 0.9
target_update_interval: 20
stop_gradient: False
bc_weight: 0.99
cql_weight: 0 # cloning is the conservative term of each agent alone
cql_samples: 1

agent: pooled
entity_embed_dim: 32
focus_fire: True

mixer: sum
