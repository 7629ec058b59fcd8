# The recommended recipe for battles. The same for every task set and quality.
name: world_model
learner: world_model
agent: actor
t_max: 3000 # updates inside the model
test_interval: 1500
batch_size: 64 # steps of the whole team, for the clone
optimizer: soap
lr: 0.006
weight_decay: 0.01
grad_norm_clip: 1
