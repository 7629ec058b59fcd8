# MAPPO, trained in the simulator itself on every task that marine-hard tests. It reads no logs.
algorithms: [mappo]
task_sets: [marine-hard-medium]
seeds: 61-63
settings:
  train_tasks:
    [3m, 4m, 5m, 10m, 12m, 5m_vs_6m, 7m_vs_8m, 8m_vs_9m, 9m_vs_10m, 10m_vs_11m, 10m_vs_12m, 13m_vs_15m]
  test_nepisode: 128
  engine: builtin
  threads: 1
  use_tensorboard: False
