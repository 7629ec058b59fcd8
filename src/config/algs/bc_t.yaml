# Behaviour cloning with UPDeT's transformer.
name: bc_t

learner: bc_t
agent: transformer
