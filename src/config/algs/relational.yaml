# Our recommended recipe. The same for every task set and quality.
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
agent: relational
