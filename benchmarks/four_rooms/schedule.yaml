# The thesis's comparison at its 30,000 updates. The sweep `schedule_bc.yaml` has the third learner.
algorithms: [wsac_n, sac_n]
task_sets: [four-rooms-mixed]
seeds: 1-3
settings: {n_critics: 16, use_tensorboard: False} # the thesis has 97
