# Each family: its unit types in creation order, keyed by their letter in a map's name, and the
# step limits of its published maps (SMAC's registry, as extended by ODIS).

marine:
  units: {m: marine}
  step_limits:
    3m: 60
    4m: 75
    4m_vs_5m: 60
    5m: 90
    5m_vs_6m: 70
    6m: 100
    6m_vs_7m: 80
    7m: 110
    7m_vs_8m: 90
    8m: 120
    8m_vs_9m: 120
    9m: 120
    9m_vs_10m: 140
    10m: 120
    10m_vs_11m: 150
    10m_vs_12m: 160
    11m: 150
    11m_vs_12m: 160
    12m: 150
    13m_vs_15m: 160
    25m: 150
    27m_vs_30m: 180

stalker-zealot:
  units: {s: stalker, z: zealot}
  step_limits:
    1s3z: 120
    1s4z: 130
    1s5z: 140
    2s3z: 120
    2s4z: 130
    2s5z: 150
    3s3z: 140
    3s4z: 140
    3s5z: 150
    3s5z_vs_3s6z: 170
    3s6z_vs_3s7z: 180
    4s3z: 150
    4s4z: 150
    4s5z: 160
    4s5z_vs_4s6z: 180
    4s6z: 170
    4s6z_vs_4s7z: 200
