# HiSSD.
name: hissd
lr: 0.0001
weight_decay: 0.0001

learner: hissd
gamma: 0.99
td_lambda: 0
target_update_interval: 80
contrastive_weight: 0.05
expectile: 0.9
advantage_scale: 10

agent: hissd
entity_embed_dim: 64
feed_forward_dim: 256
agent_id_bits: 0

mixer: attention
hypernet_embed: 64
mixing_embed_dim: 32
attn_embed_dim: 8
