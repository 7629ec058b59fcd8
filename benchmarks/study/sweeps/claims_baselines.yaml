# The paper's baselines, without weight decay as there. bc_t is in main_bc.yaml.
algorithms: [bc_r, updet, odis]
task_sets: [marine-single]
seeds: 21-23
settings: {budget: cpu, engine: builtin, threads: 1, use_tensorboard: False, weight_decay: 0}
