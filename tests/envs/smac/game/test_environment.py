"""The adapter's own logic, over a fake SMAC."""

import dataclasses

import numpy as np
import pytest

from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.game import environment, game
from sd_cql.envs.smac.game.environment import StarCraftEnvironment
from sd_cql.envs.smac.game.pool import GamePool, GameSettings
from sd_cql.utils.errors import InputError, RunError

pytestmark = pytest.mark.usefixtures("fake_smac")
POINT = 20 / 365  # of raw reward on 3m


def make(n_envs=1, processes=1, name="3m", **settings):
    pool = GamePool(GameSettings(processes, **settings), seed=0)
    return StarCraftEnvironment(find_task(name), n_envs, pool, owns_pool=True)


def act(step, action=2):
    """Action 2 wins the fake game and action 1 loses it."""
    return np.where(step.avail_actions[..., 0], 0, action)


def finish(env, steps, action=2):
    while not steps[-1].done.all():
        steps.append(env.step(act(steps[-1], action)))
    return steps


def assert_scored_as_one_clean_win_each(steps):
    lengths = steps[-1].state[:, 1]
    assert steps[-1].won.all()
    assert sum(step.reward for step in steps) == pytest.approx((10 * lengths + 200) * POINT)


@pytest.mark.parametrize(("n_envs", "processes"), [(1, 4), (2, 2), (7, 2), (3, 1)])
def test_any_number_of_episodes_plays_on_a_bounded_pool(fake_smac, n_envs, processes):
    with make(n_envs, processes) as env:
        steps = finish(env, [env.reset()])
    assert_scored_as_one_clean_win_each(steps)
    assert len(fake_smac.events("launch")) == min(n_envs, processes)
    assert len(fake_smac.events("reset")) == n_envs
    assert (sum(step.first for step in steps) == 1).all()
    started = np.zeros(n_envs, bool)
    for step in steps:
        started |= step.first
        assert (started & ~step.done).sum() == min(processes, (~step.done).sum())
        assert (step.state[step.first, 0] == 0).all()
        assert step.avail_actions[~started, :, 0].all()
        assert not step.avail_actions[~started, :, 1:].any()
        assert not step.obs[~started].any()


def test_each_episode_gets_its_own_actions_and_stays_frozen_once_finished():
    with make(4, 2) as env:
        steps = finish(env, [env.reset()], action=np.array([[2], [1], [1], [2]]))
        last, after = steps[-1], env.step(np.full((4, 3), 99))
    assert last.won.tolist() == [True, False, False, True]
    assert last.state[:, 2].tolist() == [2, 1, 1, 2]
    for field in ("obs", "state", "avail_actions", "done", "won"):
        assert np.array_equal(getattr(after, field), getattr(last, field))
    assert not after.reward.any()
    assert not steps[0].obs.any(), "later steps must leave an earlier one intact"
    assert last.obs.dtype == last.state.dtype == last.reward.dtype == np.float32


def test_games_step_at_the_same_time(fake_smac):
    with make(3, 3) as env:
        step = env.reset()
        fake_smac.add_fault("meet", times=3)  # each game's step waits for the two others
        step = env.step(act(step))
        assert step.state[:, 0].tolist() == [1, 1, 1]
        assert env.crashes == 0


@pytest.mark.parametrize("victim", ["game", "worker"])
def test_a_crash_replays_the_episode_and_takes_its_reward_back(fake_smac, victim):
    with make(3, 2) as env:
        steps = [env.reset()]
        steps.append(env.step(act(steps[-1])))
        fake_smac.kill(victim)
        steps.append(restart := env.step(act(steps[-1])))
        (lost,) = np.flatnonzero(restart.first[:2])
        assert restart.reward[lost] == pytest.approx(-10 * POINT)
        assert not restart.done[lost]
        assert not restart.obs[lost].any()
        assert_scored_as_one_clean_win_each(finish(env, steps))
        assert env.crashes == 1
    assert [launch["beside"] <= 1 for launch in fake_smac.events("launch")] == [True] * 3


def test_a_crash_and_a_failed_relaunch_take_the_reward_back_once(fake_smac):
    with make() as env:
        steps = [env.reset()]
        steps.append(env.step(act(steps[-1])))
        fake_smac.kill("game")
        fake_smac.add_fault("launch")
        assert_scored_as_one_clean_win_each(finish(env, steps))
        assert env.crashes == 2


def test_a_game_that_died_between_episodes_is_replaced(fake_smac):
    with make() as env:
        for _ in range(environment.ATTEMPTS):  # crashes of different episodes do not add up
            finish(env, [env.reset()])
            fake_smac.kill("game")
        assert_scored_as_one_clean_win_each(finish(env, [env.reset()]))
        assert env.crashes == environment.ATTEMPTS


def test_a_stalled_game_is_ended_and_its_episode_replayed(fake_smac, monkeypatch):
    with make() as env:
        steps = [env.reset()]
        fake_smac.add_fault("stall")
        with monkeypatch.context() as patch:
            patch.setattr(game, "STEP_SECONDS", 0.5)
            steps.append(env.step(act(steps[-1])))
        assert_scored_as_one_clean_win_each(finish(env, steps))
        assert env.crashes == 1
        assert len(fake_smac.running("game")) == 1


def test_repeated_crashes_end_the_run_with_the_games_own_words(fake_smac):
    fake_smac.add_fault("launch", times=20)
    with make(4, 2) as env, pytest.raises(RunError, match=r"3 times.*3m.*libsomething") as error:
        env.reset()
    assert "\n" not in str(error.value)


def test_a_map_with_other_units_does_not_hang(fake_smac, monkeypatch):
    monkeypatch.setattr(environment, "SPAWN_SECONDS", 0.05)
    (fake_smac.maps / "3m.SC2Map").write_text("4m")
    with make() as env, pytest.raises(RunError, match="did not show 3 allies and 3 enemies"):
        env.reset()


def test_early_resets_and_late_units_leave_the_reward_scale_alone(fake_smac):
    with make() as env:
        env.reset()
        env.step(act(env.reset()))
        fake_smac.add_fault("late-ally")
        assert_scored_as_one_clean_win_each(finish(env, [env.reset()]))
        assert env.crashes == 0
    assert len(fake_smac.events("launch")) == 1


def test_the_tasks_step_limit_is_the_one_played():
    task = dataclasses.replace(find_task("3m"), episode_limit=1)
    with StarCraftEnvironment(task, 1, GamePool(GameSettings(), 0), owns_pool=True) as env:
        assert env.step(act(env.reset())).done.all()


def test_an_unavailable_action_never_reaches_the_game():
    with make() as env:
        with pytest.raises(InputError, match="before reset"):
            env.step([[1, 1, 1]])
        steps = [env.reset()]
        with pytest.raises(InputError, match="action 7 is not available to agent 1"):
            env.step([[1, 7, 1]])
        assert_scored_as_one_clean_win_each(finish(env, steps))


def test_an_interrupted_step_leaves_no_stale_answer(fake_smac, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with make() as env:
        step = env.reset()
        with monkeypatch.context() as patch:
            patch.setattr(game.Game, "receive", interrupt)
            with pytest.raises(KeyboardInterrupt):
                env.step(act(step))
        steps = [env.reset()]
        assert steps[0].state[0, 0] == 0
        assert_scored_as_one_clean_win_each(finish(env, steps))
        assert len(fake_smac.running("game")) == 1


def test_a_smac_with_other_observations_is_refused(fake_smac):
    (fake_smac.maps / "4m.SC2Map").write_text("1s3z")
    with make(name="4m") as env, pytest.raises(InputError, match=r"obs of shape \(4, 64\)"):
        env.reset()


def test_bad_arguments_are_refused_before_any_launch(fake_smac):
    with pytest.raises(InputError, match=r"lacks 8m\.SC2Map"):
        make(name="8m")
    assert not fake_smac.events("launch")
