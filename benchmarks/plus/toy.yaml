# sd_cql_plus on the short budget, whole and with one part taken out at a time.
# Add: with offline_data_folder=ODIS/dataset
algorithms: [sd_cql_plus]
task_sets: [toy]
seeds: [7, 8, 9] # not among those that the settings were chosen on
settings:
  t_max: 2000
  batch_size: 16
  test_interval: 2000
  test_nepisode: 512
  engine: builtin
  threads: 1
vary:
  - {return_weighting: [1, 0]}
  - {weight_decay: [0]}
  - {bc_weight: [1]}
