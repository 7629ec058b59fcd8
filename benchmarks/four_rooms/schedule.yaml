# WSAC-N on the thesis's schedule, with 16 of its 97 critics.
algorithms: [wsac_n]
task_sets: [four-rooms-mixed]
seeds: 1-2
settings: {n_critics: 16}
