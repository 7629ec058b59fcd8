# Two methods on the people's games, a fifth of them held out. docs/overcooked.md has the results.
algorithms: [relational, bc_t]
task_sets: [overcooked-human]
seeds: 11-13
settings: {budget: cpu, validation_share: 0.2, test_nepisode: 8, use_tensorboard: False}
