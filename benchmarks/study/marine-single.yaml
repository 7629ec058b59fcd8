# The baselines, SD-CQL, and the paper's three ablations.
algorithms: [bc_t, bc_r, updet, odis, stairs, cfcql, hissd, sd_cql, sd_cql_no_bc, sd_cql_no_sd,
  sd_cql_no_bc_sd, sd_cql_plus]
task_sets: [marine-single]
seeds: [21, 22, 23]
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
