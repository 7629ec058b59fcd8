env: sc2
train_tasks: [3m]
train_tasks_data_quality: {3m: expert}
test_tasks: [3m, 5m, 8m, 10m, 12m]
algorithms:
  odis: {cql_weight: 1.0, distribution_weight: 5.0}
