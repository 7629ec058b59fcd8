# Every method on the StarCraft II episodes. Add: with offline_data_folder=ODIS/dataset
algorithms: [bc_t, bc_r, updet, odis, stairs, sd_cql, sd_cql_plus]
task_sets: [toy]
seeds: [21, 22, 23]
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
