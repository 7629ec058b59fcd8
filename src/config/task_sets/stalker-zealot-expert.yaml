env: sc2
train_tasks: [2s3z, 2s4z, 3s5z]
train_tasks_data_quality: {2s3z: expert, 2s4z: expert, 3s5z: expert}
test_tasks: [1s3z, 1s4z, 1s5z, 2s3z, 2s4z, 2s5z, 3s3z, 3s4z, 3s5z, 4s3z, 4s4z, 4s5z, 4s6z]
