env: grid_mpe
train_tasks: [cn-2, cn-4]
train_tasks_data_quality: {cn-2: expert, cn-4: expert}
test_tasks: [cn-2, cn-3, cn-4, cn-5]
