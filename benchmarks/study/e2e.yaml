# For toy, add: --task-sets toy --seeds 41-45 with offline_data_folder=ODIS/dataset
algorithms: [sd_cql_e2e]
task_sets: [marine-hard-medium-expert, stalker-zealot-medium-expert]
seeds: [41, 42, 43]
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
