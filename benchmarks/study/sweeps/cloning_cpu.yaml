# The runs of full_bc.yaml with the CPU budget, and the optimiser's settings of rows/cloning.csv.
algorithms: [bc_t]
task_sets: [marine-single]
seeds: 71-73
settings:
  {budget: cpu, lr: 0.01, grad_norm_clip: 10, engine: builtin, threads: 1, use_tensorboard: False}
