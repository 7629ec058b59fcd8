# STAIRS-Former.
t_max: 30000

learner: stairs
agent: stairs
mixer: attention
