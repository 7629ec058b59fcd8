# The other methods, on four task sets, with what their search chose.
algorithms: [sd_cql, sd_cql_plus, odis, stairs, hissd]
task_sets:
  - marine-single
  - marine-easy-medium-expert
  - marine-hard-medium-expert
  - stalker-zealot-medium-expert
seeds: 21-23
settings: {budget: cpu_tuned, engine: builtin, threads: 1, use_tensorboard: False}
