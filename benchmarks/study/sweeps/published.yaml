# The published methods, on the task set that is cheapest to train on.
algorithms: [sd_cql, odis, stairs, hissd, omiga]
task_sets: [marine-single]
seeds: 61-63
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
