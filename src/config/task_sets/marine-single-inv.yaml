env: sc2
train_tasks: [10m]
train_tasks_data_quality: {10m: expert}
test_tasks: [3m, 4m, 5m, 8m, 10m]
algorithms:
  odis: {cql_weight: 1.0, distribution_weight: 1.0}
