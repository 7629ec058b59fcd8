# STAIRS-Former.
name: stairs
t_max: 30000

learner: stairs
agent: stairs
mixer: attention
