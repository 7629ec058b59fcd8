# Unit types of StarCraft II 4.10. Lengths are in map units and times in ticks (8 to a step).
# Ranges are measured between the units' edges.

marine:
  max_health: 45
  max_shield: 0
  armour: 0
  armoured: false
  radius: 0.375
  speed: 0.140625
  damage: 6
  bonus_against_armoured: 0
  second_hit_delay: 0 # 0: one hit per attack
  missile_speed: 0 # 0: hits at once
  weapon_range: 5
  scan_range: 5.5 # how far an enemy looks for a target
  period: 13.773
  wind_up: 1
  recovery: 12 # stands still for this long after an attack
  cooldown_scale: 15 # SMAC divides the cooldown by this in the state

stalker:
  max_health: 80
  max_shield: 80
  armour: 1
  armoured: true
  radius: 0.625
  speed: 0.1845703125
  damage: 13
  bonus_against_armoured: 5
  second_hit_delay: 0
  missile_speed: 1.172
  weapon_range: 6
  scan_range: 6.5
  period: 29.92
  wind_up: 3
  recovery: 8
  cooldown_scale: 35

zealot:
  max_health: 100
  max_shield: 50
  armour: 1
  armoured: false
  radius: 0.5
  speed: 0.140625
  damage: 8
  bonus_against_armoured: 0
  second_hit_delay: 5
  missile_speed: 0
  weapon_range: 0.1
  scan_range: 5.5
  period: 19.2
  wind_up: 1
  recovery: 8
  cooldown_scale: 22
