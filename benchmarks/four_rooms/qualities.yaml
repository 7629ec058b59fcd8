# Three learners on four qualities, with and without augmentation.
algorithms: [bc, benchmarks/four_rooms/small_sac_n.yaml, benchmarks/four_rooms/small_wsac_n.yaml]
task_sets: [four-rooms-expert, four-rooms-mixed, four-rooms-suboptimal, four-rooms-random]
seeds: 1-3
settings: {t_max: 2000, test_interval: 250}
vary: {augment: [none, symmetry]}
