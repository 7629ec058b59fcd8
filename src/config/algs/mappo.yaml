# On-policy actor-critic. Its steps are environment steps.
name: mappo
learner: mappo
agent: actor
t_max: 4000000
test_interval: 1000000
log_interval: 100000
save_model_interval: 1000000
optimizer: soap
lr: 0.006
weight_decay: 0.01
grad_norm_clip: 1
