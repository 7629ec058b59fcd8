# The 76 games that people played for Carroll et al. (2019). See docs/overcooked.md.
env: overcooked
train_tasks: [
  overcooked-cramped, overcooked-asymmetric, overcooked-ring, overcooked-forced, overcooked-circuit]
train_tasks_data_quality:
  overcooked-cramped: human
  overcooked-asymmetric: human
  overcooked-ring: human
  overcooked-forced: human
  overcooked-circuit: human
test_tasks: [
  overcooked-cramped, overcooked-asymmetric, overcooked-ring, overcooked-forced, overcooked-circuit]
offline_data_size: 0

# A game is 1,204 steps long, so recurrent agents train on windows, and tests play few games.
sequence_length: 8
test_nepisode: 8
algorithms:
  relational: {sequence_length: 0} # it trains on single steps
