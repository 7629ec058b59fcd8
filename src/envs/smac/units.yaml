# Unit types of StarCraft II 4.10, from the game's data. Lengths are in map units and times in ticks
# (8 to a step). Ranges are measured between the units' edges. What is left out is 0 or false, but
# for range_slack (1) and inner_radius (0.375).
#
# scan_range: how far an enemy looks for a target.  recovery: it stands so long after an attack.
# range_slack: once in range, it lets a target get this much further before it follows.
# inner_radius: its size against the terrain.  turn_acceleration: a flyer's, sideways.
# missile_start, missile_speed, missile_delay: how far out a missile starts, how fast it closes, and
#   how long it takes to hit once it is there. These are UniSMAC's measurements of the game.
# cooldown_scale: SMAC divides the cooldown by this in the state.  sight: SMACv2's, for observing.
# layer: units collide if they share a bit: 1 on the ground, 2 tall, 4 in the air.
# `enemy` holds what the game's later data changed, which reaches only the enemy's units.
marine:
  {max_health: 45, light: true, biological: true, radius: 0.375, speed: 0.140625, sight: 9,
   layer: 1, damage: 6, hits_air: true, weapon_range: 5, scan_range: 5.5, period: 13.773,
   wind_up: 1, recovery: 12, cooldown_scale: 15}
marauder:
  {max_health: 125, armour: 1, armoured: true, biological: true, radius: 0.5625, speed: 0.140625,
   sight: 10, layer: 1, damage: 10, bonus_against_armoured: 10, missile_speed: 0.97,
   missile_delay: 1, weapon_range: 6, scan_range: 6.5, period: 24, wind_up: 0, cooldown_scale: 25}
medivac:
  {max_health: 150, armour: 1, armoured: true, radius: 0.75, speed: 0.171875,
   acceleration: 0.009033, turn_acceleration: 0.036133, sight: 11, layer: 4, heals: true,
   inner_radius: 0.75, energy: 50, weapon_range: 4, scan_range: 6, cooldown_scale: 200,
   enemy: {speed: 0.15625, acceleration: 0.008789, turn_acceleration: 1}}
stalker:
  {max_health: 80, max_shield: 80, armour: 1, armoured: true, radius: 0.625, speed: 0.1845703125,
   sight: 10, layer: 1, damage: 13, bonus_against_armoured: 5, hits_air: true, missile_speed: 1,
   missile_delay: 2, missile_start: 0.625, inner_radius: 0.5, weapon_range: 6, scan_range: 6.5,
   period: 29.92, wind_up: 3, recovery: 8, cooldown_scale: 35}
zealot:
  {max_health: 100, max_shield: 50, armour: 1, light: true, biological: true, radius: 0.5,
   speed: 0.140625, sight: 9, layer: 1, damage: 8, second_hit_delay: 4, weapon_range: 0.1,
   scan_range: 5, period: 19.2, wind_up: 0, recovery: 8, cooldown_scale: 22}
colossus:
  {max_health: 200, max_shield: 150, armour: 1, armoured: true, radius: 1, speed: 0.140625,
   sight: 10, layer: 2, damage: 10, bonus_against_light: 5, beams: true, weapon_range: 7,
   scan_range: 7.5, range_slack: 0, inner_radius: 0.5625, period: 24, wind_up: 2, recovery: 8,
   cooldown_scale: 24}
hydralisk:
  {max_health: 80, regenerates: true, light: true, biological: true, radius: 0.625, speed: 0.140625,
   sight: 9, layer: 1, damage: 12, hits_air: true, missile_speed: 1, missile_start: 0.75,
   claws: true, weapon_range: 5, scan_range: 5.5, period: 13.2, wind_up: 4, recovery: 8,
   cooldown_scale: 10, enemy: {max_health: 90}}
zergling:
  {max_health: 35, regenerates: true, light: true, biological: true, radius: 0.375,
   speed: 0.1845703125, sight: 8, layer: 1, damage: 5, weapon_range: 0.1, scan_range: 5,
   period: 11.14, wind_up: 3, recovery: 8, cooldown_scale: 11}
baneling:
  {max_health: 30, regenerates: true, biological: true, radius: 0.375, speed: 0.15625, sight: 8,
   layer: 1, damage: 20, bonus_against_light: 15, bursts: true, weapon_range: 0.25, scan_range: 5,
   wind_up: 0, cooldown_scale: 1}
spine_crawler:
  {max_health: 300, regenerates: true, armour: 2, armoured: true, biological: true, radius: 0.875,
   sight: 11, layer: 3, damage: 25, bonus_against_armoured: 5, missile_speed: 2, weapon_range: 7,
   scan_range: 7, range_slack: 0, period: 29.6, wind_up: 6, recovery: 8, cooldown_scale: 15}
