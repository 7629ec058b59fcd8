"""What is drawn: scenes, the marks of the skill map, and the frames of a GIF."""

import numpy as np
import pytest
from PIL import ImageColor

from sd_cql.controllers.policy import AgentPolicy
from sd_cql.datasets.formats.reading import select
from sd_cql.envs.lookup import find_task, scenes_of
from sd_cql.envs.smac.scene import BattleScene
from sd_cql.experiment.data.generate import generate
from sd_cql.runners.episode_runner import record
from sd_cql.utils.canvas import FAINT, FOOTER, GREEN, HEADER, RED, YELLOW
from sd_cql.utils.errors import InputError
from sd_cql.viz import animation
from sd_cql.viz.skill_map import Sample, gather, project
from sd_cql.viz.skill_vectors import skill_vectors
from tests.training import make_learner

NO_OP, STOP, NORTH, SOUTH, EAST, WEST, ATTACK = range(7)


def duel(actions, health=((1, 1, 0),) * 2):
    """One agent, a living enemy far to its east, and a dead one close to its west."""
    rows = len(actions) + 1
    positions = np.tile([(0.0, 0.0), (5, 1), (-1, 0)], (rows, 1, 1))
    health = np.resize(np.array(health, float), (rows, 3))
    task, actions = find_task("1m_vs_2m"), np.array(actions)[:, None]
    scene = BattleScene.__new__(BattleScene)
    vars(scene).update(task=task, positions=positions, health=health, actions=actions)
    vars(scene).update(shields=None, types=["marine"] * 3, won=False, _battle=None)
    return scene


def pixels(frame, colour):
    field = np.array(frame)[HEADER:-FOOTER]
    return (field == ImageColor.getrgb(colour)).all(-1).sum()


def test_action_kinds_by_hand():
    kinds = duel([STOP, EAST, WEST, NORTH, SOUTH, ATTACK]).action_kinds()[:, 0].tolist()
    assert kinds == ["wait", "move closer", "move away", "move across", "move across", "attack"]
    assert duel([NO_OP], health=[(0, 1, 0)]).action_kinds().tolist() == [["dead"]]


@pytest.mark.parametrize("name", ["3m", "2s3z", "cn-3"])
def test_scenes_agree_with_the_engine(name):
    task = find_task(name)
    episodes, win_rate = generate(task, "medium", 12)
    scenes = scenes_of(task, episodes)
    assert np.mean([scene.won for scene in scenes]) == win_rate
    for scene in scenes:
        assert abs(np.diff(scene.positions, axis=0)).max() < 3  # not even the dead jump
        agents = scene.positions[:, : task.layout.n_agents]
        went_north = np.diff(agents[..., 1], axis=0)
        for way, sign in (("north", 1), ("south", -1)):
            moves = went_north[scene.actions == task.layout.family.fixed_actions.index(way)]
            assert (sign * moves).sum() >= 0
    if name == "2s3z":
        assert (
            sorted(scene.types[:5]) == sorted(scene.types[5:]) == 2 * ["stalker"] + 3 * ["zealot"]
        )


def test_real_recordings_are_won_where_their_return_says_so(reference_data):
    task = find_task("3m")
    episodes = select(reference_data / "dataset", task, "medium", size=100).read()
    won = [scene.won for scene in scenes_of(task, episodes)]
    assert 20 < sum(won) < 80
    assert won == (episodes.returns > 19).tolist()


def test_skill_vectors_are_those_that_the_policy_acted_on():
    task, agent = find_task("4m"), make_learner(agent_id_bits=3).agent
    used = []
    with (
        agent.skill.register_forward_hook(lambda *call: used.append(call[-1].numpy())),
        task.suite.builtin_engine().make(task, 1, 0) as env,
    ):
        episodes, _ = record(env, AgentPolicy(agent, task.layout.family))
    (vectors,) = skill_vectors(agent, "sd_cql", task, episodes)
    alive = scenes_of(task, episodes)[0].health[:-1, :4] > 0
    assert vectors.shape == (episodes.lengths[0], 4, 32)
    np.testing.assert_allclose(vectors[alive], np.concatenate(used), atol=1e-5)


def test_the_longer_episode_is_cut_to_the_shorter():
    short, long = duel([STOP, ATTACK]), duel([EAST, WEST, STOP, STOP])
    skills = np.arange(4, dtype=np.float32).reshape(4, 1, 1)
    points = gather([[Sample(short, "source", -skills[:2])], [Sample(long, "unseen", skills)]])
    assert points["skill"][:, 0].tolist() == [0, -1, 0, 1]
    assert points["role"].tolist() == ["source", "source", "unseen", "unseen"]
    assert points["action_kind"].tolist() == ["wait", "attack", "move closer", "move away"]


def test_the_map_fills_the_unit_square_and_keeps_clusters_apart():
    skills = np.random.default_rng(0).normal(size=(40, 8)).astype(np.float32)
    skills[20:] += 10
    plane = project(skills, seed=0)
    assert (plane.min(0).tolist(), plane.max(0).tolist()) == ([0, 0], [1, 1])
    distances = np.linalg.norm(plane[:, None] - plane, axis=-1) + 9 * np.eye(40)
    assert ((distances.argmin(1) < 20) == (np.arange(40) < 20)).all()
    with pytest.raises(InputError, match="too few distinct"):
        project(np.ones((40, 8), np.float32), seed=0)


def test_frames_show_health_attacks_hits_and_deaths():
    scene = duel([STOP, ATTACK], health=[(1, 1, 0), (1, 0.5, 0), (1, 0, 0)])
    first, second, last = list(animation.frames(scene, "", "", None))[:: animation.FRAMES_PER_STEP]
    bars = [pixels(frame, GREEN) for frame in (first, second, last)]
    assert np.divide(bars, bars[0]) == pytest.approx([1, 0.75, 0.5], abs=0.03)
    assert pixels(second, YELLOW) > pixels(first, YELLOW) == 0
    assert pixels(first, RED) > pixels(last, RED) == 0
    peaceful = duel([STOP, STOP], health=[(1, 1, 0), (1, 0.5, 0), (1, 0, 0)])
    without = list(animation.frames(peaceful, "", "", None))[animation.FRAMES_PER_STEP]
    assert pixels(second, FAINT) > pixels(without, FAINT) + 50


def test_agents_take_the_colour_of_their_skill_cluster():
    scene = duel([STOP] * 4)
    clusters = animation.cluster_skills(scene, np.float32([0, 0, 5, 0]).reshape(4, 1, 1))
    assert (clusters[:, 0] == clusters[0, 0]).tolist() == [True, True, False, True]
    shown = list(animation.frames(scene, "", "", clusters))[:: animation.FRAMES_PER_STEP]
    for frame, (cluster,) in zip(shown, clusters, strict=False):
        assert pixels(frame, animation.SKILL_COLOURS[cluster]) > 100
        assert pixels(frame, animation.SKILL_COLOURS[1 - cluster]) == 0
