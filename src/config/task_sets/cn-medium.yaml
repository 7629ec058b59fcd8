env: grid_mpe
train_tasks: [cn-2, cn-4]
train_tasks_data_quality: {cn-2: medium, cn-4: medium}
test_tasks: [cn-2, cn-3, cn-4, cn-5]
