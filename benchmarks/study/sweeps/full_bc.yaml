# BC-t with the paper's steps and batch, and ODIS's learning rate. Its curve also shows shorter runs.
algorithms: [bc_t]
task_sets: [marine-single]
seeds: 71-73
settings: {test_interval: 2500, test_nepisode: 128, engine: builtin, threads: 1, use_tensorboard: False}
