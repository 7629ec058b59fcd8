# Goal-relabelled Q-learning, with its defaults.
algorithms: [hindsight_q]
task_sets: [four-rooms-random, four-rooms-expert, four-rooms-suboptimal]
seeds: 11-15
