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

# A game is 1,204 steps long, so tests play few games, and recurrent agents train on windows.
test_nepisode: 8
algorithms:
  bc_t: {sequence_length: 8}
  cfcql: {sequence_length: 8}
  hissd: {sequence_length: 8}
  odis: {sequence_length: 8}
  sd_cql: {sequence_length: 8}
  stairs: {sequence_length: 8}
  updet: {sequence_length: 8}
