env: sc2
train_tasks: [3m, 5m, 10m]
train_tasks_data_quality: {3m: medium-expert, 5m: medium-expert, 10m: medium-expert}
test_tasks: [3m, 4m, 5m, 6m, 7m, 8m, 9m, 10m, 11m, 12m]
