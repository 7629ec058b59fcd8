# SD-CQL with the paper's Tables 6 and 7. docs/algorithms.md explains each departure.
name: sd_cql
lr: 0.005
lr_schedule: cosine
update_unit: round

learner: sd_cql
gamma: 0.99
td_lambda: 0.6
target_update_interval: 80
target_encoder: False
stop_gradient: True
bc_weight: 0.5 # eta; the paper's task sets bring their own
cql_weight: 1.0 # alpha
cql_estimator: logsumexp
cql_samples: 100

agent: sd_cql
entity_embed_dim: 64
feed_forward_dim: 64
skill_dim: 32
agent_id_bits: 0

mixer: attention
hypernet_embed: 64
mixing_embed_dim: 32
attn_embed_dim: 8
