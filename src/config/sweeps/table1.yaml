# The SD-CQL paper's Table 1 (and Tables 12 to 14, which give it per task): 300 runs.
algorithms: [bc_t, bc_r, updet, odis, sd_cql]
task_sets:
  - marine-easy-expert
  - marine-hard-expert
  - stalker-zealot-expert
  - marine-easy-medium
  - marine-hard-medium
  - stalker-zealot-medium
  - marine-easy-medium-replay
  - marine-hard-medium-replay
  - stalker-zealot-medium-replay
  - marine-easy-medium-expert
  - marine-hard-medium-expert
  - stalker-zealot-medium-expert
seeds: [1, 2, 3, 4, 5]
