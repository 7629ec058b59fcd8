# Behaviour cloning with UPDeT's transformer.
name: bc_t

learner: bc
agent: transformer
