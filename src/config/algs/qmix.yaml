# Online QMIX with PyMARL2's tuned settings. Its steps are environment steps.
t_max: 10050000
test_interval: 10000
log_interval: 10000
save_model_interval: 100000
batch_size: 128
lr: 0.001

learner: qmix
agent: rnn
mixer: qmix
