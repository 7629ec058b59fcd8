# Behaviour cloning with UPDeT's transformer.
learner: bc_t
agent: transformer
