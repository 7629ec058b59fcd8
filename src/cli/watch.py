"""`sd-cql watch`: a GIF of a policy's episode, or of a recorded one."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from sd_cql.cli.outputs import check_file, user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.config.values import Whole, convert
from sd_cql.envs.base import Task
from sd_cql.envs.lookup import scenes_of
from sd_cql.envs.scene import Scene
from sd_cql.runs.checkpoints import is_shipped
from sd_cql.utils.console import say
from sd_cql.utils.errors import InputError
from sd_cql.utils.extras import import_extra
from sd_cql.viz.recordings import holds_recordings, read_recording

_DESCRIPTION = """\
Draw one episode as a GIF.
A run's policy plays a new episode; a dataset gives a recorded one."""
_EXAMPLES = """\
examples:
  sd-cql watch results/sacred/1 --task 13m_vs_15m --out policy.gif
  sd-cql watch results/sacred/1 --task 5m --skills
  sd-cql watch dataset/3m/medium --episode 7 --out recorded.gif"""


def run(words: Sequence[str]) -> int:
    parser = CommandParser("watch", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("path", type=user_path, metavar="PATH", help="a run directory, or a dataset folder or file")
    add("--task", help="default: a run's first source task, or the one in a dataset's path")
    add("--skills", action="store_true", help="colour a policy's agents by their skill vectors")
    add("--imagined", action="store_true", help="play in the world model that the run fitted")
    add("--episode", metavar="N", help="which recorded episode, or listed start, from 0 (default)")
    add("--out", type=user_path, default=Path("episode.gif"), metavar="FILE", help="a .gif")
    parser.add_play_flags()
    arguments = parser.parse_args(words)
    check_file(arguments.out, (".gif",))
    if arguments.imagined and arguments.engine:
        raise InputError("--imagined plays in the run's world model; leave --engine out")
    if not (arguments.path.exists() or is_shipped(arguments.path)):
        raise InputError(f"{arguments.path} does not exist; give a run directory or a dataset")

    scene, words = (_recorded if holds_recordings(arguments.path) else _played)(arguments)
    outcome = f"{'won' if scene.won else 'not won'} at step {len(scene.actions)}"
    print(f"{', '.join(words)}: {outcome}\nWrote {arguments.out}")
    return 0


def _played(arguments: argparse.Namespace) -> tuple[Scene, tuple[str, str]]:
    from sd_cql.experiment.playback import Player  # imports torch

    player = Player(
        arguments.path, arguments.seed, arguments.engine, arguments.load_step, arguments.task
    )
    task = player.task(arguments.task or player.sources[0])
    name = task.name
    if count := task.n_initial_states:
        number = _initial_state(task, count, arguments)
        task, name = task.starting_from([number]), f"episode {number} of {name}"
    elif arguments.episode is not None:
        raise InputError("--episode is for datasets; vary a policy's episode with --seed")

    from sd_cql.viz.animation import cluster_skills, write_gif
    from sd_cql.viz.skill_vectors import skill_layer, skill_vectors

    if arguments.skills:
        skill_layer(player.agent, player.algorithm)
        import_extra("sklearn", "skills", "--skills")
    imagined = None
    if arguments.imagined:
        from sd_cql.experiment.imagining import imagined_engine

        imagined = imagined_engine(player.checkpoint, say)
    (episodes,), engine = player.play([task], 1, imagined)
    (scene,) = scenes_of(task, episodes)
    clusters = None
    if arguments.skills:
        (skills,) = skill_vectors(player.agent, player.algorithm, task, episodes)
        clusters = cluster_skills(scene, skills)
    words = f"{player.algorithm} on {name} ({player.role(task.name)} task)", f"played in {engine}"
    write_gif(arguments.out, scene, *words, clusters)
    return scene, words


def _initial_state(task: Task, count: int, arguments: argparse.Namespace) -> int:
    if arguments.seed is not None:
        raise InputError(f"nothing is random in {task.name}; choose an episode with --episode")
    number: int = convert("--episode", arguments.episode or 0, Whole)
    if number >= count:
        raise InputError(
            f"{task.name} has no episode {number}; choose --episode from 0 to {count - 1}"
        )
    return number


def _recorded(arguments: argparse.Namespace) -> tuple[Scene, tuple[str, str]]:
    for flag in ("skills", "imagined", "seed", "engine", "load_step"):
        if getattr(arguments, flag):
            raise InputError(
                f"--{flag.replace('_', '-')} is for a policy, but {arguments.path} is a dataset; "
                "leave it out, or give a run directory"
            )
    number = convert("--episode", arguments.episode or 0, Whole)
    scene, origin = read_recording(arguments.path, arguments.task, number)

    from sd_cql.viz.animation import write_gif

    words = f"episode {number:,} of a {scene.task.name} dataset", origin
    write_gif(arguments.out, scene, *words)
    return scene, words
