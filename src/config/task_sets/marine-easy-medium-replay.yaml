env: sc2
train_tasks: [3m, 5m, 10m]
train_tasks_data_quality: {3m: medium-replay, 5m: medium-replay, 10m: medium-replay}
test_tasks: [3m, 4m, 5m, 6m, 7m, 8m, 9m, 10m, 11m, 12m]
