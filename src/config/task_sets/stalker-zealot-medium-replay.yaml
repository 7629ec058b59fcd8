env: sc2
train_tasks: [2s3z, 2s4z, 3s5z]
train_tasks_data_quality: {2s3z: medium-replay, 2s4z: medium-replay, 3s5z: medium-replay}
test_tasks: [1s3z, 1s4z, 1s5z, 2s3z, 2s4z, 2s5z, 3s3z, 3s4z, 3s5z, 4s3z, 4s4z, 4s5z, 4s6z]
