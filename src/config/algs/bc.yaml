# Behaviour cloning with d3rlpy's defaults, the baseline of WSAC-N. For the four rooms.
t_max: 30000
test_interval: 2000
batch_size: 100 # steps, drawn with replacement
lr: 0.001
grad_norm_clip: null

learner: step_bc
agent: grid
hidden_layers: 2
