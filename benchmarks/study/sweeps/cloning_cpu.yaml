# The runs of full_bc.yaml with the CPU budget.
algorithms: [bc_t]
task_sets: [marine-single]
seeds: 71-73
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False}
