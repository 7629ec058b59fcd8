# ODIS: pretrain_steps of skill discovery, then t_max steps of learning to choose skills.
pretrain_steps: 15000
update_unit: round

learner: odis
agent: odis
mixer: attention
