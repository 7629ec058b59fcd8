# The SD-CQL paper's Table 2, one source task: 50 runs.
algorithms: [bc_t, bc_r, updet, odis, sd_cql]
task_sets: [marine-single, marine-single-inv]
seeds: [1, 2, 3, 4, 5]
