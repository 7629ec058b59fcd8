# relational on the paper's 12 multi-task sets, and on marine-single.
# For toy, add: --task-sets toy with offline_data_folder=ODIS/dataset
algorithms: [relational]
task_sets:
  - marine-single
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
seeds: [41, 42, 43]
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
