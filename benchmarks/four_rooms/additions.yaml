# Cloning of expert data, plain and with both additions.
algorithms: [bc]
task_sets: [four-rooms-expert]
seeds: 1-5
settings: {t_max: 2000, test_interval: 250}
vary:
  - {augment: [none], encoder: [mlp]}
  - {augment: [symmetry], encoder: [conv]}
