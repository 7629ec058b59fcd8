# CFCQL with UPDeT's agent: pretrain_steps of cloning the behaviour, then t_max of Q-learning.
name: cfcql
pretrain_steps: 15000
lr: 0.001

learner: cfcql
gamma: 0.99
td_lambda: 0.6
target_update_interval: 25
cql_weight: 50 # alpha
kl_temperature: 0.5 # tau; 0 weighs all agents alike

agent: transformer
entity_embed_dim: 64
feed_forward_dim: 256
agent_id_bits: 0

mixer: attention
hypernet_embed: 64
mixing_embed_dim: 32
attn_embed_dim: 8
