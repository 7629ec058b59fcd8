# The runs of reading_default.yaml, predicting the observation's change.
algorithms: [sd_cql]
task_sets: [toy]
seeds: 1-2
settings:
  {reconstruction: change, test_interval: 1000, test_nepisode: 256, engine: builtin, threads: 1, use_tensorboard: False}
