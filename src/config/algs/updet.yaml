# UPDeT-m.
name: updet

learner: updet
gamma: 0.99
td_lambda: 0
target_update_interval: 80
cql_weight: 5.0 # alpha

agent: transformer
entity_embed_dim: 64
feed_forward_dim: 256
agent_id_bits: 0

mixer: attention
hypernet_embed: 64
mixing_embed_dim: 32
attn_embed_dim: 8
