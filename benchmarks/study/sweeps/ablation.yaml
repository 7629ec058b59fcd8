# relational with one part taken out at a time. docs/relational.md describes the parts.
algorithms: [relational]
task_sets:
  [toy, marine-single, marine-hard-medium, marine-hard-medium-replay, stalker-zealot-medium-expert]
seeds: [41, 42]
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
vary:
  - {focus_fire: [False]}
  - {return_weighting: [0]}
  - {opening_share: [0]}
  - {mirror_share: [0]}
  - {weight_decay: [0]}
  - {optimizer: [adam]}
  - {advantage_weight: [0]}
  - {min_exploration: [0]}
