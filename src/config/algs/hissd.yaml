# HiSSD.
lr: 0.0001
weight_decay: 0.0001

learner: hissd
agent: hissd
mixer: attention
