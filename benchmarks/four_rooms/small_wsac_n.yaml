# WSAC-N for 2,000 updates on one core, in place of 30,000.
extends: wsac_n
name: wsac_n
n_critics: 5
hidden_dim: 64
batch_size: 64
lr: 0.001 # that of bc
target_update_rate: 0.075 # 15 times as fast, for a fifteenth of the updates
entropy_weight: 0.02 # where the thesis's stands after about 13,000 updates
