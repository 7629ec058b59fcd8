# WSAC-N with a reachable entropy target against cloning, as chosen by the two tune_ sweeps.
algorithms: [bc, benchmarks/four_rooms/small_wsac_n.yaml]
task_sets: [four-rooms-suboptimal]
seeds: 1-3
settings: {t_max: 2000, test_interval: 250, augment: symmetry, gamma: 0.9, target_entropy: 1.0}
