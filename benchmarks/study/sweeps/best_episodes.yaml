# Behaviour cloning of the best episodes only, the usual control for data of mixed quality.
algorithms: [bc_best]
task_sets: [marine-easy-medium-expert, marine-hard-medium-expert, stalker-zealot-medium-expert]
seeds: 61-65
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
