# The set on which the settings of `estimate` were chosen: a source task for each kind of data.
env: sc2
train_tasks: [3m, 5m, 5m_vs_6m]
train_tasks_data_quality: {3m: medium-expert, 5m: medium, 5m_vs_6m: medium-replay}
test_tasks: [3m, 5m, 5m_vs_6m]
