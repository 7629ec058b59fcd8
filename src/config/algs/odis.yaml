# ODIS: pretrain_steps of skill discovery, then t_max steps of learning to choose skills.
name: odis
pretrain_steps: 15000
update_unit: round

learner: odis
gamma: 0.99
td_lambda: 0
target_update_interval: 80
kl_weight: 0.001 # beta
cql_weight: 5.0 # alpha
distribution_weight: 5.0 # lambda

agent: odis
entity_embed_dim: 64
feed_forward_dim: 256
agent_id_bits: 0
skill_dim: 3 # the number of skills

mixer: attention
hypernet_embed: 64
mixing_embed_dim: 32
attn_embed_dim: 8
