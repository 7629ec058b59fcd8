# Behaviour cloning with d3rlpy's defaults, the baseline of WSAC-N. For the four rooms.
name: bc
t_max: 30000
test_interval: 2000
batch_size: 100 # steps, drawn with replacement
lr: 0.001
grad_norm_clip: null

learner: step_bc
logit_penalty: 0.5

agent: grid
encoder: mlp
conv_channels: 32
hidden_dim: 256
hidden_layers: 2
