env: sc2
train_tasks: [3m]
train_tasks_data_quality: {3m: medium}
test_tasks: [3m, 4m, 5m]
t_max: 10000
algorithms:
  sd_cql: {bc_weight: 0.3} # the paper's for marine-easy-medium, which has this data
  relational: {t_max: 3000} # as on every other set
  world_model: {t_max: 3000}
