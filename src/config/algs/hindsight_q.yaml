# Goal-relabelled Q-learning. For the four rooms, and the same for every quality.
t_max: 4000
test_interval: 1000
batch_size: 256 # distinct steps, sampled with replacement
optimizer: muon
lr: 0.01
lr_schedule: cosine
weight_decay: 0.1
grad_norm_clip: null
augment: symmetry
turn_share: 0.35

learner: hindsight_q
agent: grid
hidden_dim: 128
upright_channel: faced
