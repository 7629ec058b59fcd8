"""Orders, weapons, the enemy and walking, tick by tick in staged battles."""

import numpy as np
import pytest

from benchmarks.fidelity import orders as game_orders
from sd_cql.envs.smac.scenarios import scenario
from sd_cql.envs.smac.simulator.spawning import Spawner
from sd_cql.envs.smac.simulator.unit import NOBODY

SPEED, CONTACT = 0.140625, 0.6875  # of marines
FAR = (28, 23)
STOP = (game_orders.HALT, 0, 0, 0)


def walk(x, y):
    return game_orders.WALK, 0, x, y


def attack(target):
    return game_orders.ATTACK, target, 0, 0


class Stage:
    """Copies of one battle, each with its own randomness. Enemies start without orders."""

    def __init__(self, name, *points, copies=32, harmless=True):
        spawner = Spawner(scenario(name), 0)
        self.units, self.n_allies = spawner.spawn(0, copies)[0], spawner.n_allies
        self.worlds = spawner.worlds()
        self.units["x"], self.units["y"] = np.transpose(points)
        self.units["has_goal"] = self.units["keeps_goal"] = False
        self.units["facing_x"] = np.where(self.units["is_ally"], 1, -1)
        self.units["facing_y"] = 0
        if harmless:
            self.units["damage"][:, self.n_allies :] = 0

    def run(self, ticks, *given):
        """Order the first allies. Returns the units after each tick, [tick, copy, unit]."""
        orders = np.zeros((len(self.units), self.n_allies), game_orders.ORDER)
        for ally, order in enumerate(given):
            orders[:, ally] = order
        history = []
        for _ in range(ticks):
            game_orders.play_orders(self.worlds, self.units, orders, 1)
            orders["kind"] = game_orders.KEEP
            history.append(self.units.copy())
        return np.array(history, self.units.dtype)


def hit_ticks(history, victim):
    """For each copy, the ticks (from 1) at which a unit that began unharmed was hit."""
    unit = history[..., victim]
    full = unit["max_health"][:1] + unit["max_shield"][:1]
    lost = np.diff(unit["health"] + unit["shield"], axis=0, prepend=full) < 0
    return [1 + np.flatnonzero(copy) for copy in lost.T]


def distances(history, one, other):
    return np.hypot(*(history[axis][..., one] - history[axis][..., other] for axis in "xy"))


@pytest.mark.parametrize(("name", "step"), [("1m", 1.125), ("1s0z", 1.4766), ("0s1z", 1.125)])
def test_a_unit_walks_at_full_speed_at_once_in_any_direction(name, step):
    stage = Stage(name, (10, 16), FAR)
    assert stage.run(8, walk(8, 16))["x"][-1, :, 0] == pytest.approx(10 - step, abs=1e-3)
    assert stage.run(8, walk(10 - step, 18))["y"][-1, :, 0] == pytest.approx(16 + step, abs=1e-3)


def test_a_unit_stops_short_of_the_edge():
    assert (Stage("1m", (10, 8), FAR).run(16, walk(10, 6))["y"][-1, :, 0] == 7.3125).all()


def test_an_ally_fires_only_when_told_to():
    stage = Stage("1m", (10, 16), (14, 16), harmless=False)
    stage.run(30, STOP)
    stage.run(8, walk(12, 16))
    assert (stage.units["health"][:, 0] < 45).all()
    assert (stage.units["health"][:, 1] == 45).all()


def test_a_marine_closes_to_its_range_and_stands():
    stage = Stage("1m", (10, 16), (18, 16))
    stage.units["speed"][:, 1] = 0
    history = stage.run(40, attack(1))
    assert distances(history, 0, 1)[-1] == pytest.approx(5.75 - SPEED / 2, abs=SPEED / 2)
    assert (history["health"][-1, :, 1] == 45 - 2 * 6).all()


@pytest.mark.parametrize(
    ("name", "distance", "first", "period"), [("1m", 4, 2, 13.773), ("1s0z", 4, 8, 29.92)]
)
def test_the_first_hit_and_the_rate_of_fire(name, distance, first, period):
    stage = Stage(name, (10, 16), (10 + distance, 16))
    stage.units["health"] = stage.units["max_health"] = 1000
    hits = hit_ticks(stage.run(300, attack(1)), 1)
    assert {copy[0] for copy in hits} == {first}
    intervals = np.concatenate([np.diff(copy) for copy in hits])
    assert intervals.mean() == pytest.approx(period + 0.5, abs=0.2)
    assert period - 2 < intervals.min() < intervals.max() < period + 3


def test_turning_round_delays_the_first_shot():
    hits = hit_ticks(Stage("1m", (14, 16), (10, 16)).run(8, attack(1)), 1)
    assert {copy[0] for copy in hits} == {4}


def test_repeating_an_attack_order_changes_nothing():
    once, always = Stage("1m", (10, 16), (14, 16)), Stage("1m", (10, 16), (14, 16))
    once.run(40, attack(1))
    for _ in range(40):
        always.run(1, attack(1))
    assert (once.units == always.units).all()


def test_another_order_cancels_a_wind_up_for_free_but_not_a_cooldown():
    stage = Stage("1m", (10, 16), (14, 16))
    stage.run(1, attack(1))
    assert (stage.run(1, STOP)["health"][..., 1] == 45).all()
    assert (stage.run(2, attack(1))["health"][-1, :, 1] == 39).all()
    assert stage.run(1, walk(12, 16))["x"][-1, :, 0] == pytest.approx(10 + SPEED)
    assert (stage.run(10, attack(1))["health"][-1, :, 1] == 39).all()


def test_no_shot_is_spent_on_a_dead_unit():
    stage = Stage("2m", (10, 16), (10, 17), (14, 16), (14, 17))
    stage.units["health"][:, 2] = 3
    end = stage.run(8, attack(2), attack(2))[-1]
    assert (end["health"][:, 2:] == [0, 45]).all()
    fired = end["cooldown"][:, :2] > 0
    assert (fired.sum(axis=1) == 1).all()
    assert 0.2 < fired[:, 0].mean() < 0.8  # units act in a random order


@pytest.mark.parametrize(
    ("name", "shield", "shield_lost", "health_lost"),
    [
        ("1s0z", 80, 18, 0),
        ("1s0z", 0, 0, 17),
        ("1s0z_vs_0s1z", 50, 13, 0),
        ("1s0z_vs_0s1z", 4, 4, 8),
        ("1s0z_vs_0s1z", 12, 12, 0.5),
        ("0s1z", 50, 16, 0),
        ("0s1z", 0, 0, 14),
    ],
)
def test_shields_armour_and_bonus_damage(name, shield, shield_lost, health_lost):
    stage = Stage(name, (10, 16), (11.05 if name == "0s1z" else 11.3, 16))
    stage.units["shield"], stage.units["shield_delay_left"] = shield, 100
    enemy = stage.run(12, attack(1))[-1, :, 1]
    assert (shield - enemy["shield"] == shield_lost).all()
    assert (enemy["max_health"] - enemy["health"] == health_lost).all()


def test_a_zealot_hits_twice_unless_it_gets_another_order():
    stage = Stage("0s1z", (10, 16), (11.05, 16))
    assert {tuple(copy) for copy in hit_ticks(stage.run(12, attack(1)), 1)} == {(1, 5)}
    stage = Stage("0s1z", (10, 16), (11.05, 16))
    stage.run(3, attack(1))
    assert (stage.run(9, STOP)["shield"][-1, :, 1] == 42).all()


def test_a_missile_outlives_its_shooter():
    stage = Stage("1s0z", (10, 16), (16, 16))
    assert (stage.run(5, attack(1))["shield"][-1, :, 1] == 80).all()
    stage.units["health"][:, 0] = 0
    assert (stage.run(8)["shield"][-1, :, 1] == 62).all()


def test_shields_come_back_160_ticks_after_the_last_hit():
    stage = Stage("0s1z", (10, 16), (11.05, 16))
    stage.run(1, attack(1))
    shield = stage.run(240, STOP)["shield"][:, 0, 1]
    assert shield[[158, 167, 239]].tolist() == [42, pytest.approx(43, abs=0.13), 50]


def test_enemies_march_to_the_allies_spawn_and_wait_there():
    stage = Stage("1m_vs_3m", (3, 24), (23, 16), (23, 15.3115), (23.6885, 16))
    stage.units["has_goal"][:, 1:] = True
    enemies = stage.run(130)[..., 1:]
    assert enemies["x"][-1].mean() == pytest.approx(9, abs=SPEED)
    assert enemies["y"][-1].mean() == pytest.approx(16, abs=SPEED)
    assert (enemies["x"][-1] == enemies["x"][-20]).all()


@pytest.mark.parametrize(("gap", "target"), [(5.4, 1), (5.6, NOBODY)])
def test_an_enemy_takes_the_nearest_ally_in_scan_range(gap, target):
    stage = Stage("2m_vs_1m", (16 - gap - 0.8, 16), (16, 16 - gap - 0.75), (16, 16))
    assert (stage.run(8)["target"][-1, :, 2] == target).all()


def test_an_enemy_turns_on_its_attacker_and_then_keeps_it():
    stage = Stage("2m_vs_1m", (13, 16), (12, 17), (16, 16))
    stage.units["health"][:, 2] = 1000
    assert (stage.run(16)["target"][-1, :, 2] == 0).all()
    assert (stage.run(20, STOP, attack(2))["target"][-1, :, 2] == 1).all()
    assert (stage.run(40, attack(2))["target"][..., 2] == 1).all()


def test_an_enemy_does_not_switch_targets_just_after_a_shot():
    stage = Stage("2m_vs_1m", (13, 16), (12, 17), (16, 16))
    stage.units["clock"] = -1
    assert (stage.run(3)["cooldown"][-1, :, 2] > 0).all()
    assert (stage.run(9, STOP, attack(2))["target"][..., 2] == 0).all()


def test_a_hit_calls_friends_nearby_for_help():
    stage = Stage("1m_vs_3m", (10, 16), (15.7, 16), (16.5, 17.5), (22, 16))
    assert (stage.run(2, attack(1))["target"][-1, :, 1:] == [0, 0, NOBODY]).all()


def test_an_enemy_keeps_chasing_a_threat_past_a_harmless_ally():
    stage = staged("terran_2_vs_1", [2, 0, 0], (15, 16), (16, 13), (20, 16))
    assert (stage.run(8)["target"][-1, :, 2] == 0).all()  # the medivac, though it is no nearer
    stage.units["x"][:, 0] = 3
    assert (stage.run(24)["target"][..., 2] == 0).all()


def test_a_colossus_draws_the_friends_of_its_victim_from_a_harmless_target():
    stage = staged("protoss_2_vs_2", [2, 1, 1, 0], (8, 16), (19, 19), (16, 16), (19, 16))
    stage.units["speed"][:, 2:] = 0
    stage.run(8, walk(8, 18))
    assert (stage.units["target"][:, 3] == 1).all()
    assert (stage.run(32, attack(2))["target"][-1, :, 3] == 0).all()


def test_smacv2s_script_sends_no_marauder_after_a_medivac():
    stage = staged("terran_2_vs_2", [2, 0, 1, 0], (10, 16), (3, 16), (25, 16), (25, 18))
    stage.worlds["hunt"] = True
    assert (stage.run(8)["target"][-1, :, 2:] == [NOBODY, 0]).all()


def test_a_packed_group_walks_undisturbed():
    points = np.array([(9, 16), (9, 15.3115), (9.6885, 16), (8.3115, 16)])
    end = Stage("4m_vs_1m", *points, FAR).run(8, *(walk(x + 2, y) for x, y in points))[-1, :, :4]
    assert np.abs(end["x"] - points[:, 0] - 1.125).max() < 1e-3
    assert np.abs(end["y"] - points[:, 1]).max() < 1e-3


def test_a_walker_goes_round_a_firing_friend_without_pushing_it():
    stage = Stage("2m_vs_1m", (11, 16), (9, 16), (16, 16))
    history = stage.run(36, attack(2), walk(14, 16))
    assert (history[["x", "y"]][..., 0] == history[["x", "y"]][0, 0, 0]).all()
    assert distances(history, 0, 1).min() > CONTACT - 1e-3
    assert (history["x"][-1, :, 1] > 13).all()


def test_a_walker_pushes_an_idle_friend_aside():
    history = Stage("2m_vs_1m", (11, 16.2), (10, 16), FAR).run(24, STOP, walk(14, 16))
    assert (history["y"][-1, :, 0] > 16.4).all()
    assert (history["x"][-1, :, 1] > 12.5).all()


def test_walking_through_each_other_ends_in_the_recorded_arrangements():
    """The opening of ODIS's 3m-medium episodes: east, east and west."""
    points = (9, 16), (9, 16 - 2820 / 4096), (9 + 2820 / 4096, 16)
    stage = Stage("3m_vs_1m", *points, FAR, copies=2000)
    goals = (walk(x + way, y) for (x, y), way in zip(points, (2, 2, -2), strict=True))
    end = stage.run(8, *goals)[-1]
    places = np.stack([end[axis][:, ally] for ally in (0, 2) for axis in "xy"], axis=1)
    recorded = {
        (9.336, 15.552, 8.759, 16.343): 0.27,
        (9.485, 15.710, 8.759, 16.343): 0.22,
        (9.192, 15.539, 8.673, 16.222): 0.10,
    }
    for arrangement, share in recorded.items():
        assert (abs(places - arrangement).max(axis=1) < 0.003).mean() == pytest.approx(
            share, abs=0.07
        )


def test_a_walker_gives_up_when_it_runs_into_a_unit_on_its_goal():
    stage = Stage("2m_vs_1m", (11, 16), (9, 16), (16, 16))
    history = stage.run(24, attack(2), walk(11, 16))
    assert not history["has_goal"][-1, :, 1].any()
    assert distances(history, 0, 1)[-1] == pytest.approx(CONTACT, abs=0.01)


def test_units_on_one_spot_come_apart():
    history = Stage("3m_vs_1m", *[(9, 16)] * 3, FAR).run(8, walk(9, 16), walk(11, 16))
    assert min(distances(history[-1], *pair).min() for pair in ((0, 1), (0, 2), (1, 2))) > 0.6


def staged(name, types, *points, **options):
    """A SMACv2 battle with these types, by their place among the type bits."""
    stage = Stage(name, *points, copies=4, **options)
    sides = [kind + 3 * (place >= stage.n_allies) for place, kind in enumerate(types)]
    positions = stage.units[["x", "y", "random_state", "clock", "turn"]].copy()
    stage.units[:] = Spawner(scenario(name), 0)._templates[sides]
    stage.units[list(positions.dtype.names)] = positions
    stage.worlds["hunt"], stage.units["facing_x"], stage.units["facing_y"] = False, 1, 0
    for field in ("damage", "bonus_against_armoured"):
        stage.units[field][:, stage.n_allies :] = 0
    return stage


def test_a_medivac_heals_nine_a_second_until_its_energy_is_gone():
    stage = staged("terran_2_vs_1", [2, 1, 0], (5, 5), (8, 5), FAR)
    stage.units["health"][:, 1], stage.units["energy"][:, 0] = 5, 10
    history = stage.run(120, attack(1))
    np.testing.assert_allclose(history["health"][15, :, 1], 5 + 9)
    np.testing.assert_allclose(history["energy"][15, :, 0], 10 + 0.5625 - 9 * 0.33)
    assert (history["health"][-1, :, 1] == history["health"][80, :, 1]).all()


def test_two_medivacs_do_not_heal_one_unit_faster():
    stage = staged("terran_3_vs_1", [2, 2, 1, 0], (5, 5), (5, 7), (8, 5), FAR)
    stage.units["health"][:, 2] = 5
    np.testing.assert_allclose(stage.run(16, attack(2), attack(2))["health"][-1, :, 2], 5 + 9)


def test_an_enemy_medivac_heals_the_lowest_share_of_health():
    stage = staged("terran_1_vs_3", [0, 2, 0, 1], (3, 3), (25, 25), (24, 25), (27, 25))
    stage.units["health"][:, 2:] = 30, 40
    assert ((stage.run(16)["health"][-1, :, 2:] > [30, 40]) == [False, True]).all()


def test_a_marauder_cannot_attack_a_medivac_and_a_marine_can():
    stage = staged("terran_2_vs_1", [1, 0, 2], (5, 5), (5, 7), (9, 6))
    last = stage.run(8, attack(2), attack(2))[-1]
    assert (last["target"][:, :2] == [NOBODY, 2]).all()
    assert (last["health"][:, 2] == 150 - 5).all()


def test_a_flyer_gathers_speed_and_passes_over_others():
    stage = staged("terran_2_vs_1", [2, 0, 0], (5, 5), (6, 5), FAR)
    history = stage.run(24, walk(20, 5))
    assert history["x"][7, 0, 0] - 5 == pytest.approx(0.33, abs=0.01)  # the replays show 0.3
    assert history["x"][-1, 0, 0] - history["x"][-2, 0, 0] == pytest.approx(2.75 / 16, abs=1e-3)
    assert (history["x"][-1, :, 1] == 6).all()


def test_beams_hit_twice_along_a_line_across_the_line_of_fire():
    points = (5, 16), (11, 16), (11, 17.5), (13, 16), (11, 19)
    stage = staged("protoss_1_vs_4", [2, 1, 0, 1, 1], *points)
    stage.units["speed"][:, 1:] = 0
    lost = stage.units["shield"][0].copy() - stage.run(16, attack(1))["shield"][-1]
    assert (lost == [0, 30, 20, 0, 0]).all()


def test_beams_reach_the_two_ends_of_their_line_at_different_ticks():
    stage = staged("protoss_1_vs_2", [2, 1, 1], (5, 16), (11, 16), (11, 17.5))
    stage.units["speed"][:, 1:] = 0
    assert {tuple(copy) for copy in hit_ticks(stage.run(16, attack(1)), 2)} == {(7, 10)}


@pytest.mark.parametrize(("kind", "fires"), [(0, False), (2, True)])
def test_of_idle_allies_only_a_colossus_fires(kind, fires):
    stage = staged("protoss_1_vs_2", [kind, 1, 1], (5, 16), (10, 16), (5, 23))
    stage.units["speed"][:, 1:] = 0
    lost = stage.units["shield"][0].copy() - stage.run(16)["shield"][-1]
    assert (lost == [0, 30 * fires, 0]).all()


def test_a_baneling_bursts_on_opponents_alone_and_sets_off_others():
    points = (10, 16), (9, 16.5), (10.9, 16), (12.4, 16), (14, 16)
    stage = staged("zerg_2_vs_3", [2, 1, 0, 2, 1], *points)
    stage.units["speed"][:, 2:], stage.units["damage"][:, 3] = 0, 20
    stage.units["health"][:, 3] = 10
    health = stage.run(3, attack(2))["health"][-1]
    assert (health[:, [0, 2, 3, 4]] == [0, 0, 0, 90]).all()
    assert (health[:, 1] == 80).all()  # its friend, just out of the second burst's reach


def test_the_zerg_regain_health():
    stage = staged("zerg_1_vs_1", [0, 0], (3, 3), FAR)
    stage.units["health"] = 10
    np.testing.assert_allclose(stage.run(16)["health"][-1], 10.2734)


def test_a_zergling_takes_the_ramp_and_a_colossus_the_cliff():
    stage = Stage("2c_vs_64zg", (16, 14), (22, 17), *[(20, 10)] * 64, copies=1)
    stage.units["health"][:, 3:] = 0
    history = stage.run(200, walk(16, 8))[:, 0]
    assert history["y"][60, 0] < 8.2
    stage = Stage("2c_vs_64zg", (20, 17), (22, 17), *[(20, 10)] * 64, copies=1)
    stage.units["health"][:, 3:] = 0
    stage.units["weapon_range"][:, :2] = 0  # or the idle colossi would kill it
    path = stage.run(130)[:, 0, 2]
    assert path["x"][(path["y"] >= 12) & (path["y"] < 13)].min() > 27
    assert path["y"][-1] > 14
