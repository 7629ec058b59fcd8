# Behaviour cloning with UPDeT's transformer.
name: bc_t

learner: bc

agent: transformer
entity_embed_dim: 64
feed_forward_dim: 256
agent_id_bits: 0
