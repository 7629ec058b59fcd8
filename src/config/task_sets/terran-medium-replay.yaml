env: sc2
train_tasks: [terran_3_vs_3, terran_5_vs_5, terran_7_vs_7]
train_tasks_data_quality:
  terran_3_vs_3: medium-replay
  terran_5_vs_5: medium-replay
  terran_7_vs_7: medium-replay
test_tasks:
  - terran_3_vs_3
  - terran_4_vs_4
  - terran_5_vs_5
  - terran_7_vs_7
  - terran_10_vs_10
  - terran_10_vs_11
  - terran_15_vs_15
  - terran_20_vs_20
