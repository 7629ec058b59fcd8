# Four settings of bc, each scored on three sets of ten held-out training mazes.
algorithms: [bc]
task_sets: [four-rooms-suboptimal]
seeds: 1-3
settings:
  train_tasks: tuning
  test_tasks: [tuning, validation]
  augment: symmetry
  t_max: 2000
vary: {lr: [0.001, 0.003], logit_penalty: [0, 0.5]}
