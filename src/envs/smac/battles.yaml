# What the simulator needs of the maps whose name does not spell their armies. From the map files.
# A group is [unit type, count, x, y], in creation order. Enemies march on the point `attack`; with
# `shares_targets`, they are ordered to attack the allies, which are dealt out to them in turn.
1c3s5z:
  allies: [[colossus, 1, 9, 16], [stalker, 3, 9, 16], [zealot, 5, 9, 16]]
  enemies: [[colossus, 1, 23, 16], [stalker, 3, 23, 16], [zealot, 5, 23, 16]]
  attack: [9, 16]
MMM:
  allies: [[marine, 7, 9, 16], [marauder, 2, 9, 16], [medivac, 1, 9, 16]]
  enemies: [[marine, 7, 23, 16], [marauder, 2, 23, 16], [medivac, 1, 23, 16]]
  attack: [9, 16]
MMM2:
  allies: [[marine, 7, 9, 16], [marauder, 2, 9, 16], [medivac, 1, 9, 16]]
  enemies: [[marine, 8, 23, 16], [marauder, 3, 23, 16], [medivac, 1, 23, 16]]
  attack: [9, 16]
3s_vs_3z: {allies: [[stalker, 3, 9, 16]], enemies: [[zealot, 3, 23, 16]], attack: [9, 16], ground: open}
3s_vs_4z: {allies: [[stalker, 3, 9, 16]], enemies: [[zealot, 4, 23, 16]], attack: [9, 16], ground: open}
3s_vs_5z: {allies: [[stalker, 3, 9, 16]], enemies: [[zealot, 5, 23, 16]], attack: [9, 16], ground: open}
2m_vs_1z:
  allies: [[marine, 1, 13, 12], [marine, 1, 19, 12]]
  enemies: [[zealot, 1, 16, 19]]
  attack: [13, 12]
  attack_spread: 6 # the point lies up to this much further east, at random
  ground: octagon
2s_vs_1sc:
  allies: [[stalker, 1, 11.1208, 10.338], [stalker, 1, 16.976, 10.3662]]
  enemies: [[spine_crawler, 1, 14, 20]]
  ground: spine_arena
6h_vs_8z:
  allies: [[hydralisk, 6, 14.5998, 9.49]]
  enemies: [[zealot, 8, 14.41, 16.7597]]
  attack: [14.5998, 9.49]
  ground: small_arena
corridor:
  allies: [[zealot, 6, 19.0397, 19.1198]]
  enemies: [[zergling, 24, 27.91, 28.24]]
  attack: [4.47, 4.3298]
  ground: corridor
so_many_baneling:
  allies: [[zealot, 7, 11.469, 12.0234]]
  enemies: [[baneling, 32, 27.91, 28.24]]
  attack: [4.47, 4.3298]
  ground: baneling_pass
bane_vs_bane:
  allies: [[zergling, 20, 16, 11], [baneling, 4, 16, 8]]
  enemies: [[zergling, 20, 16, 21], [baneling, 4, 16, 24]]
  attack: [16, 8]
  ground: octagon
2c_vs_64zg:
  allies: [[colossus, 2, 16, 16]]
  enemies: [[zergling, 64, 16, 9]]
  shares_targets: true
  ground: plateau
