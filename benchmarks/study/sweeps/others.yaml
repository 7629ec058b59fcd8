# SD-CQL and ODIS, on four task sets.
algorithms: [sd_cql, odis]
task_sets:
  - marine-single
  - marine-easy-medium-expert
  - marine-hard-medium-expert
  - stalker-zealot-medium-expert
seeds: 21-23
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
