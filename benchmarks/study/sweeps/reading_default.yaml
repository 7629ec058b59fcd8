# SD-CQL's defaults, on the two seeds that chose them.
algorithms: [sd_cql]
task_sets: [toy]
seeds: 1-2
settings:
  {test_interval: 1000, test_nepisode: 256, engine: builtin, threads: 1, use_tensorboard: False}
