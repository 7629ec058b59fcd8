# WSAC-N, as in the code of Museur's thesis. For the four rooms.
name: wsac_n
t_max: 30000
test_interval: 2000
batch_size: 256 # steps, drawn with replacement
lr: 0.0003
grad_norm_clip: null

learner: wsac_n
gamma: 0.99
n_critics: 97
target_update_rate: 0.005
weight_temperature: 0.1 # T
entropy_weight: 1.0 # alpha, at the start
target_entropy: -1 # out of reach, so alpha only falls; null keeps alpha fixed

agent: grid
encoder: mlp
conv_channels: 32
hidden_dim: 256
hidden_layers: 3
