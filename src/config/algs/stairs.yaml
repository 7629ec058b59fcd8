# STAIRS-Former.
name: stairs
t_max: 30000

learner: stairs
gamma: 0.99
td_lambda: 0
target_update_interval: 80
token_dropout: 0.1

agent: stairs
entity_embed_dim: 64
feed_forward_dim: 256
agent_id_bits: 0
slow_history_interval: 5

mixer: attention
hypernet_embed: 64
mixing_embed_dim: 32
attn_embed_dim: 8
