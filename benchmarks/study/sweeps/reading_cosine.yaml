# The runs of reading_change.yaml, with a learning rate that stays high for longer.
algorithms: [sd_cql]
task_sets: [toy]
seeds: 1-2
settings:
  {reconstruction: change, lr_schedule: cosine, test_interval: 1000, test_nepisode: 256, engine: builtin, threads: 1, use_tensorboard: False}
