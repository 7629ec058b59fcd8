# The SD-CQL paper's Table 11, one weight changed at a time: 50 runs, 10 of them shared with table2.
algorithms: [sd_cql]
task_sets: [marine-single, marine-single-inv]
seeds: [1, 2, 3, 4, 5]
vary:
  - bc_weight: [0.7, 0.5, 0.3] # eta
  - cql_weight: [0.5, 1.0, 2.5] # alpha
