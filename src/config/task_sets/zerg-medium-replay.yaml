env: sc2
train_tasks: [zerg_3_vs_3, zerg_5_vs_5, zerg_7_vs_7]
train_tasks_data_quality:
  zerg_3_vs_3: medium-replay
  zerg_5_vs_5: medium-replay
  zerg_7_vs_7: medium-replay
test_tasks:
  - zerg_3_vs_3
  - zerg_4_vs_4
  - zerg_5_vs_5
  - zerg_7_vs_7
  - zerg_10_vs_10
  - zerg_10_vs_11
  - zerg_15_vs_15
  - zerg_20_vs_20
