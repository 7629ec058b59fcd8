# On ODIS's StarCraft II episodes of 3m.
algorithms: [bc_t, bc_r, updet, odis, stairs, sd_cql]
task_sets: [toy]
seeds: 21-23
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
