# The world model beside relational, on the paper's 14 task sets.
algorithms: [world_model, relational]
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
