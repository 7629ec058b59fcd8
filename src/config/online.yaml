# What runner=online gives an offline algorithm, just under the settings written beside it.
# Its steps are environment steps.
t_max: 200000
test_interval: 50000
log_interval: 10000
save_model_interval: 50000
normalise_rewards: False # there is no dataset to measure
return_weighting: 10 # so that a BC term imitates the policy's better episodes
batch_size_run: 64
updates_per_run: 16
buffer_size: 500
epsilon_start: 0.1
epsilon_finish: 0.02
epsilon_anneal_time: 100000
