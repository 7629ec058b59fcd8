# The first 2,500 steps of full_bc.yaml, with ODIS's agent id.
algorithms: [bc_t]
task_sets: [marine-single]
seeds: 71-73
settings:
  {agent_id_bits: 4, t_max: 2500, test_interval: 2500, test_nepisode: 128, engine: builtin, threads: 1, use_tensorboard: False}
