# A run that one core can afford, with the same steps for every method. See docs/results.md.
t_max: 3000
episode_batch_size: 8 # a learner of single steps keeps its own batch_size
pretrain_steps: 1300 # for a first stage, on top of t_max; the paper's 15 to 35
test_interval: 3000
test_nepisode: 128

# In place of the published learning rates, which are meant for long runs.
algorithms:
  bc_t: {lr: 0.003, lr_schedule: cosine, grad_norm_clip: 1} # and bc_r and bc_best, which extend it
  updet: {lr: 0.01, lr_schedule: cosine}
  odis: {lr: 0.01, lr_schedule: cosine, weight_decay: 0.3}
  sd_cql: {lr: 0.0025, lr_schedule: cosine} # and the paper's ablations, which extend it
  stairs: {lr: 0.002, lr_schedule: cosine}
  cfcql: {lr: 0.01, lr_schedule: cosine}
  hissd: {lr: 0.002, lr_schedule: cosine}
  sd_cql_e2e: {batch_size: 16, lr: 0.005} # windows
