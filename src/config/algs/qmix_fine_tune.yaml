# Online fine-tuning of any agent. It is what init_from with runner=online runs.
extends: qmix_cpu
name: qmix_fine_tune
t_max: 300000
test_interval: 50000
save_model_interval: 50000
lr: 0.01
epsilon_start: 0.1

mixer: attention # for any team size, and so for several source tasks
