# budget=cpu with what the baselines' search chose. See docs/results.md.
t_max: 3000
batch_size: 8
pretrain_steps: 1300
test_interval: 3000
test_nepisode: 128

algorithms:
  odis: {lr: 0.01, lr_schedule: cosine, weight_decay: 0.3}
  sd_cql: {lr: 0.0025} # and the paper's ablations, which extend it
  # As in budget=cpu.
  bc_t: {lr: 0.01, lr_schedule: cosine}
  updet: {lr: 0.01, lr_schedule: cosine}
  stairs: {lr: 0.002, lr_schedule: cosine}
  cfcql: {lr: 0.01, lr_schedule: cosine}
  hissd: {lr: 0.002, lr_schedule: cosine}
  relational: {batch_size: 64}
  sd_cql_e2e: {batch_size: 16, lr: 0.005} # its own rate, not that of sd_cql above
