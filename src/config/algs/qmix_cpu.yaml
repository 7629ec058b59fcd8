# QMIX for one core and the simulator, where episodes are cheap and updates are not.
extends: qmix
t_max: 600000
save_model_interval: 10000
batch_size: 32
optimizer: soap
lr: 0.006
lr_schedule: cosine
target_update_interval: 128
batch_size_run: 64
updates_per_run: 4
buffer_size: 2000
epsilon_finish: 0.03
epsilon_anneal_time: 50000
