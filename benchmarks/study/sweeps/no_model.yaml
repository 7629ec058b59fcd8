# Our recipe for SD-CQL and behaviour cloning, on the task sets of model.yaml.
algorithms: [sd_cql_e2e, bc_t]
task_sets:
  - marine-single
  - marine-single-inv
  - marine-easy-expert
  - marine-easy-medium
  - marine-easy-medium-replay
  - marine-easy-medium-expert
  - marine-hard-expert
  - marine-hard-medium
  - marine-hard-medium-replay
  - marine-hard-medium-expert
  - stalker-zealot-expert
  - stalker-zealot-medium
  - stalker-zealot-medium-replay
  - stalker-zealot-medium-expert
seeds: 61-65
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
