# BC at the thesis's 30,000 updates.
algorithms: [bc]
task_sets: [four-rooms-mixed]
seeds: 1-3
settings: {use_tensorboard: False}
