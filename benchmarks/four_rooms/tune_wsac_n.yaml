# Four settings of wsac_n, each scored on three sets of ten held-out training mazes.
algorithms: [benchmarks/four_rooms/small_wsac_n.yaml]
task_sets: [four-rooms-suboptimal]
seeds: 1-3
settings:
  train_tasks: tuning
  test_tasks: [tuning, validation]
  augment: symmetry
  t_max: 2000
vary: {gamma: [0.9, 0.99], target_entropy: [0.5, 1.0]}
