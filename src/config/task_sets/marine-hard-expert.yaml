env: sc2
train_tasks: [3m, 5m_vs_6m, 9m_vs_10m]
train_tasks_data_quality: {3m: expert, 5m_vs_6m: expert, 9m_vs_10m: expert}
test_tasks: [3m, 4m, 5m, 10m, 12m, 5m_vs_6m, 7m_vs_8m, 8m_vs_9m, 9m_vs_10m, 10m_vs_11m, 10m_vs_12m, 13m_vs_15m]
