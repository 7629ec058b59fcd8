# WSAC-N, as in the code of Museur's thesis. For the four rooms.
t_max: 30000
test_interval: 2000
batch_size: 256 # steps, drawn with replacement
lr: 0.0003
grad_norm_clip: null

learner: wsac_n
agent: grid
