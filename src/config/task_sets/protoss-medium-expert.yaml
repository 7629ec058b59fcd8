env: sc2
train_tasks: [protoss_3_vs_3, protoss_5_vs_5, protoss_7_vs_7]
train_tasks_data_quality:
  protoss_3_vs_3: medium-expert
  protoss_5_vs_5: medium-expert
  protoss_7_vs_7: medium-expert
test_tasks:
  - protoss_3_vs_3
  - protoss_4_vs_4
  - protoss_5_vs_5
  - protoss_7_vs_7
  - protoss_10_vs_10
  - protoss_10_vs_11
  - protoss_15_vs_15
  - protoss_20_vs_20
