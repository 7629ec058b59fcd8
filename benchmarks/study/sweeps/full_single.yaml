# SD-CQL with and without skill discovery, with the paper's steps and batch. BC-t is in full_bc.yaml.
algorithms: [sd_cql, sd_cql_no_sd]
task_sets: [marine-single]
seeds: 71-73
settings: {test_interval: 2500, test_nepisode: 128, engine: builtin, threads: 1, use_tensorboard: False}
