import numpy as np
import pytest

from sd_cql.envs.base import Environment, Step
from sd_cql.envs.lookup import find_task
from sd_cql.runners.episode_runner import play, record

# What each episode shows at each moment: (event, observation, reward).
PLAIN = [("first", 1, 0), ("step", 2, 1), ("won", 3, 2)]
LATE = [("wait", 0, 0), ("wait", 0, 0), ("first", 4, 0), ("lost", 5, 4)]
CRASHED = [
    ("first", 90, 0),
    *[("step", 91, 7)] * 4,
    ("first", 6, -28),
    ("step", 7, 8),
    ("won", 8, 16),
]
CRASHED_TWICE = [
    ("first", 92, 0),
    ("first", 93, 0),
    ("step", 94, 3),
    ("first", 9, -3),
    ("lost", 10, 32),
]


class Playback(Environment):
    def __init__(self, *timelines):
        super().__init__(find_task("1m"), len(timelines))
        self.timelines = timelines

    def reset(self):
        self.clock = -1
        return self.step(None)

    def step(self, actions):
        self.clock += 1
        shown = [
            line[self.clock] if self.clock < len(line) else (*line[-1][:2], 0)
            for line in self.timelines
        ]
        events, values, rewards = map(np.array, zip(*shown, strict=True))
        layout, values = self.task.layout, np.float32(values)
        return Step(
            obs=np.tile(values[:, None, None], layout.obs_size),
            state=np.tile(-values[:, None], layout.state_size),
            avail_actions=np.arange(layout.n_actions) == values[:, None, None] % 7,
            reward=np.float32(rewards),
            done=np.isin(events, ["won", "lost"]),
            won=events == "won",
            first=events == "first",
        )


class OnlyChoice:
    resets = 0

    def reset(self, env):
        self.resets += 1

    def act(self, step):
        return step.avail_actions.argmax(axis=-1)


@pytest.mark.parametrize("run", [play, lambda *arguments: record(*arguments)[1]])
def test_outcomes_count_only_the_attempt_that_finished(run):
    team = OnlyChoice()
    outcomes = run(Playback(PLAIN, LATE, CRASHED, CRASHED_TWICE), team)
    assert outcomes.returns.tolist() == [3, 4, 24, 32]
    assert outcomes.lengths.tolist() == [2, 1, 2, 1]
    assert outcomes.won.tolist() == [True, False, True, False]
    assert team.resets == 1


def test_recorded_rows_hold_no_wait_and_no_lost_attempt():
    episodes, outcomes = record(Playback(PLAIN, LATE, CRASHED, CRASHED_TWICE), OnlyChoice())
    shown = np.arange(1, 11)
    assert (episodes.obs == shown[:, None, None]).all()
    assert (episodes.state == -shown[:, None]).all()
    assert (episodes.actions[:, 0] == shown % 7).all()
    assert (episodes.avail_actions[:, 0] == np.eye(7)[shown % 7]).all()
    assert episodes.reward.tolist() == [1, 2, 0, 4, 0, 8, 16, 0, 32, 0]
    assert np.flatnonzero(episodes.terminated).tolist() == [1, 3, 6, 8]
    assert np.array_equal(episodes.returns, outcomes.returns)
