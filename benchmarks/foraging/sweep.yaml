# Three methods on two qualities of Level-Based Foraging. docs/foraging.md has the results.
algorithms: [relational, bc_t, sd_cql_e2e]
task_sets: [lbf-expert, lbf-medium-replay]
seeds: 11-13
settings: {budget: cpu, t_max: 1500, test_interval: 1500, test_nepisode: 32, use_tensorboard: False}
