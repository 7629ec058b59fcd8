# From 10 marines to smaller teams, as in the paper's Figure 2.
algorithms: [cfcql]
task_sets: [marine-single-inv]
seeds: 21-23
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
