env: four_rooms
train_tasks: [train]
train_tasks_data_quality: {train: random}
test_tasks: [train, reachable, unreachable]
offline_data_size: 0 # one episode from each maze; 120 and 360 are 3 and 9 times as many
