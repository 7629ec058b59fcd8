# Cloning of 1, 3 and 9 suboptimal episodes from each maze.
algorithms: [bc]
task_sets: [four-rooms-suboptimal]
seeds: 1-3
settings: {t_max: 2000, test_interval: 250}
vary: {offline_data_size: [0, 120, 360]}
