# The sets on which no setting was chosen.
algorithms: [bc_t, sd_cql, sd_cql_plus]
task_sets: [marine-single-inv, marine-hard-medium-expert, stalker-zealot-medium-expert]
seeds: [21, 22, 23]
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
