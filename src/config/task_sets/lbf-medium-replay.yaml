# The split of Hidaoui et al. (openreview.net/forum?id=isWKA4rdXx).
env: lbf
train_tasks: [lbf-8-2-2, lbf-10-3-3, lbf-15-3-5, lbf-15-4-5, lbf-16-5-6]
train_tasks_data_quality:
  lbf-8-2-2: medium-replay
  lbf-10-3-3: medium-replay
  lbf-15-3-5: medium-replay
  lbf-15-4-5: medium-replay
  lbf-16-5-6: medium-replay
test_tasks: [
  lbf-8-2-2, lbf-10-3-3, lbf-15-3-5, lbf-15-4-5, lbf-16-5-6,
  lbf-12-4-5, lbf-14-3-3, lbf-17-6-8, lbf-17-8-10]
offline_data_size: 500
