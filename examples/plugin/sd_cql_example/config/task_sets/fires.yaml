env: street
train_tasks: [fires-2, fires-3]
train_tasks_data_quality: {fires-2: expert, fires-3: expert}
test_tasks: [fires-2, fires-3, fires-5]
offline_data_size: 200
t_max: 300
test_interval: 100
batch_size: 16
lr: 0.003
