# The paper's three ablations, at its learning rate.
algorithms: [sd_cql_no_bc, sd_cql_no_sd, sd_cql_no_bc_sd]
task_sets: [marine-single]
seeds: 21-23
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False, lr: 0.005}
