"""Suites of environments, by the name that a YAML file gives as `env`."""

from sd_cql.utils.registry import Registry

REGISTRY = Registry(
    "env",
    "envs.suite:Suite",
    sc2="envs.smac.suite:SmacSuite",
    grid_mpe="envs.navigation.suite:NavigationSuite",
    four_rooms="envs.four_rooms.suite:RoomsSuite",
    mpe="envs.spread.suite:SpreadSuite",
    lbf="envs.foraging.suite:ForagingSuite",
    overcooked="envs.overcooked.suite:OvercookedSuite",
    gymma="envs.adapters.gymnasium_suite:GymmaSuite",
    custom="envs.custom.suite:CustomSuite",
)
