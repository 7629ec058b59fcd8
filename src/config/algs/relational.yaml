# Our recommended recipe. The same for every task set and quality.
name: relational
t_max: 3000
batch_size: 64 # steps of the whole team, drawn with replacement
optimizer: muon
lr: 0.01
lr_schedule: cosine
weight_decay: 0.1
grad_norm_clip: 1
mirror_share: 0.1
return_weighting: 3
normalise_rewards: True

learner: relational
opening_share: 0.5
probe_steps: 300
min_exploration: 0.12
advantage_weight: 30
critic_steps: 3000
gamma: 0.99
gae_lambda: 0.7

agent: relational
entity_embed_dim: 32
feed_forward_dim: 64
focus_fire: True
