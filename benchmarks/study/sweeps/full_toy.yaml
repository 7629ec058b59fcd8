# SD-CQL with its defaults on ODIS's StarCraft II episodes, on seeds that chose nothing.
algorithms: [sd_cql]
task_sets: [toy]
seeds: 71-73
settings: {test_interval: 1000, test_nepisode: 256, engine: builtin, threads: 1, use_tensorboard: False}
