# The paper's Figure 2: from 10 marines to smaller teams.
algorithms: [sd_cql, cfcql]
task_sets: [marine-single-inv]
seeds: [21, 22, 23]
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
