# The maps of SMAC and ODIS, with the columns of SMAC's registry:
# [n_agents, n_enemies, limit, a_race, b_race, unit_type_bits, map_type]
rows:
  3m: [3, 3, 60, T, T, 0, marines]
  4m: [4, 4, 75, T, T, 0, marines]
  4m_vs_5m: [4, 5, 60, T, T, 0, marines]
  5m: [5, 5, 90, T, T, 0, marines]
  5m_vs_6m: [5, 6, 70, T, T, 0, marines]
  6m: [6, 6, 100, T, T, 0, marines]
  6m_vs_7m: [6, 7, 80, T, T, 0, marines]
  7m: [7, 7, 110, T, T, 0, marines]
  7m_vs_8m: [7, 8, 90, T, T, 0, marines]
  8m: [8, 8, 120, T, T, 0, marines]
  8m_vs_9m: [8, 9, 120, T, T, 0, marines]
  9m: [9, 9, 120, T, T, 0, marines]
  9m_vs_10m: [9, 10, 140, T, T, 0, marines]
  10m: [10, 10, 120, T, T, 0, marines]
  10m_vs_11m: [10, 11, 150, T, T, 0, marines]
  10m_vs_12m: [10, 12, 160, T, T, 0, marines]
  11m: [11, 11, 150, T, T, 0, marines]
  11m_vs_12m: [11, 12, 160, T, T, 0, marines]
  12m: [12, 12, 150, T, T, 0, marines]
  13m_vs_15m: [13, 15, 160, T, T, 0, marines]
  25m: [25, 25, 150, T, T, 0, marines]
  27m_vs_30m: [27, 30, 180, T, T, 0, marines]
  1s3z: [4, 4, 120, P, P, 2, stalkers_and_zealots]
  1s4z: [5, 5, 130, P, P, 2, stalkers_and_zealots]
  1s5z: [6, 6, 140, P, P, 2, stalkers_and_zealots]
  2s3z: [5, 5, 120, P, P, 2, stalkers_and_zealots]
  2s4z: [6, 6, 130, P, P, 2, stalkers_and_zealots]
  2s5z: [7, 7, 150, P, P, 2, stalkers_and_zealots]
  3s3z: [6, 6, 140, P, P, 2, stalkers_and_zealots]
  3s4z: [7, 7, 140, P, P, 2, stalkers_and_zealots]
  3s5z: [8, 8, 150, P, P, 2, stalkers_and_zealots]
  3s5z_vs_3s6z: [8, 9, 170, P, P, 2, stalkers_and_zealots]
  3s6z_vs_3s7z: [9, 10, 180, P, P, 2, stalkers_and_zealots]
  4s3z: [7, 7, 150, P, P, 2, stalkers_and_zealots]
  4s4z: [8, 8, 150, P, P, 2, stalkers_and_zealots]
  4s5z: [9, 9, 160, P, P, 2, stalkers_and_zealots]
  4s5z_vs_4s6z: [9, 10, 180, P, P, 2, stalkers_and_zealots]
  4s6z: [10, 10, 170, P, P, 2, stalkers_and_zealots]
  4s6z_vs_4s7z: [10, 11, 200, P, P, 2, stalkers_and_zealots]
  1c3s5z: [9, 9, 180, P, P, 3, colossi_stalkers_zealots]
  MMM: [10, 10, 150, T, T, 3, MMM]
  MMM2: [10, 12, 180, T, T, 3, MMM]
  3s_vs_3z: [3, 3, 150, P, P, 0, stalkers]
  3s_vs_4z: [3, 4, 200, P, P, 0, stalkers]
  3s_vs_5z: [3, 5, 250, P, P, 0, stalkers]
  2m_vs_1z: [2, 1, 150, T, P, 0, marines]
  2s_vs_1sc: [2, 1, 300, P, Z, 0, stalkers]
  6h_vs_8z: [6, 8, 150, Z, P, 0, hydralisks]
  corridor: [6, 24, 400, P, Z, 0, zealots]
  so_many_baneling: [7, 32, 100, P, Z, 0, zealots]
  bane_vs_bane: [24, 24, 200, Z, Z, 2, bane]
  2c_vs_64zg: [2, 64, 400, P, Z, 0, colossus]

# How each version of the simulator compares with StarCraft II. A map that is not listed has no
# evidence. `python -m benchmarks.fidelity` prints the current version's entries.
#   policies: the number of policies from the real game that were played on the map
#   error: the largest gap between such a policy's simulated and real win rates, in points
#   independent_error: the same for other policies, which were kept out of the search for rules.
#     It was measured on a draft of version 2, and stands until it is measured again.
#   random_play: how far the return of uniformly random play is from the real one, in per cent
evidence:
  2:
    3m: {policies: 3, error: 3, random_play: -6}
    8m: {policies: 6, error: 6, random_play: -3}
    5m_vs_6m: {policies: 3, error: 8, random_play: 4}
    2s3z: {policies: 4, error: 5, random_play: 5}
    1c3s5z: {policies: 1, error: 2, independent_error: 31, random_play: 5}
    2c_vs_64zg: {policies: 2, error: 10, independent_error: 54, random_play: 15}
    3s_vs_4z: {policies: 3, error: 12, random_play: -15}
    6h_vs_8z: {policies: 2, error: 1, random_play: 1}
    MMM2: {policies: 4, error: 14, random_play: 3}
    bane_vs_bane: {policies: 1, error: 0, random_play: -1}
    corridor: {policies: 1, error: 0, random_play: -2}
    3s_vs_3z: {policies: 1, error: 2}
    MMM: {policies: 1, error: 2, random_play: 10}
    25m: {random_play: 14}
    8m_vs_9m: {random_play: 6}
    27m_vs_30m: {random_play: 8}
    3s3z: {random_play: 1}
    3s4z: {random_play: 3}
    3s5z: {random_play: 0}
    4s7z: {random_play: -2}
    2s3z_vs_2s4z: {random_play: 2}
    3s5z_vs_3s6z: {random_play: 5}
    3s6z_vs_3s7z: {random_play: 2}
    3s_vs_5z: {random_play: -3}
    2s_vs_1sc: {random_play: -6}
    terran_5_vs_5: {random_play: -4}
    protoss_5_vs_5: {random_play: 8}
    zerg_5_vs_5: {random_play: -9}
    terran_10_vs_10: {random_play: 24}
  1: # for the reports of runs that were tested in it
    3m: {policies: 3, error: 11}
    8m: {policies: 6, error: 3}
    5m_vs_6m: {policies: 3, error: 14}
    2s3z: {policies: 4, error: 4}
    3s_vs_3z: {policies: 1, error: 1}
    3s_vs_4z: {policies: 3, error: 15}
    1c3s5z: {policies: 1, error: 93}
    MMM: {policies: 1, error: 2}
    MMM2: {policies: 4, error: 44}
    6h_vs_8z: {policies: 2, error: 1}
    corridor: {policies: 1, error: 0}
    bane_vs_bane: {policies: 1, error: 0}
    2c_vs_64zg: {policies: 2, error: 76}
    25m: {random_play: 17}
    8m_vs_9m: {random_play: 6}
    27m_vs_30m: {random_play: 10}
    3s3z: {random_play: -1}
    3s4z: {random_play: 1}
    3s5z: {random_play: -2}
    4s7z: {random_play: -3}
    2s3z_vs_2s4z: {random_play: 0}
    3s5z_vs_3s6z: {random_play: 3}
    3s6z_vs_3s7z: {random_play: -1}
    3s_vs_5z: {random_play: 5}
    2s_vs_1sc: {random_play: -1}
