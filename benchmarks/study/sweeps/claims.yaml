# SD-CQL at the paper's learning rate, on the task sets of the paper's claims.
algorithms: [sd_cql]
task_sets:
  - marine-single
  - marine-single-inv
  - marine-hard-medium-expert
  - stalker-zealot-medium-expert
seeds: 21-23
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False, lr: 0.005}
