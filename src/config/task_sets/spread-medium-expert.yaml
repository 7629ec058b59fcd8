env: mpe
train_tasks: [spread-2, spread-4]
train_tasks_data_quality: {spread-2: medium-expert, spread-4: medium-expert}
test_tasks: [spread-2, spread-3, spread-4, spread-5, spread-6]
