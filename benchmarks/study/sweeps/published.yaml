# The published methods, on one task set of expert data and one of medium data.
algorithms: [sd_cql, odis, stairs, hissd, omiga]
task_sets: [marine-single, marine-hard-medium]
seeds: 61-63
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
