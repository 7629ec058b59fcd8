# CFCQL with UPDeT's agent: pretrain_steps of cloning the behaviour, then t_max of Q-learning.
pretrain_steps: 15000
lr: 0.001

learner: cfcql
agent: transformer
mixer: attention
