# Online QMIX with PyMARL2's tuned settings. Its steps are environment steps.
name: qmix
t_max: 10050000
test_interval: 10000
log_interval: 10000
save_model_interval: 100000
batch_size: 128
lr: 0.001

learner: qmix
gamma: 0.99
td_lambda: 0.6
target_update_interval: 200 # episodes
batch_size_run: 8 # episodes played side by side
updates_per_run: 1 # updates after each such run
buffer_size: 5000 # episodes
epsilon_start: 1.0
epsilon_finish: 0.05
epsilon_anneal_time: 100000
medium_winrate: null # the first test to reach this saves a checkpoint and the replay buffer
stop_at_medium: False

agent: rnn
rnn_hidden_dim: 64

mixer: qmix
hypernet_embed: 64
mixing_embed_dim: 32
