"""`sd-cql skills`: a t-SNE map of a policy's skill vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from sd_cql.cli.outputs import check_file, user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.config.values import Names, Range, convert
from sd_cql.envs.lookup import scenes_of
from sd_cql.utils.extras import import_extra

_DESCRIPTION = """\
Play a source task and an unseen one, and map every agent's skill vector at every step with t-SNE,
marked by task, action and health. The raw vectors are saved beside the picture, as .npz."""
_EXAMPLES = """\
examples:
  sd-cql skills results/sacred/1
  sd-cql skills results/sacred/1 --tasks 3m,12m --episodes 4 --out skills.pdf"""


def run(words: Sequence[str]) -> int:
    parser = CommandParser("skills", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("run_dir", type=user_path, metavar="RUN_DIR", help="a run of an agent with skills")
    add("--tasks", help="as in 3m,12m (default: the first source and the largest unseen task)")
    add("--episodes", default="1", metavar="N", help="of each task (default: 1)")
    add("--out", type=user_path, default=Path("skills.png"), metavar="FILE", help=".png or .pdf")
    parser.add_play_flags()
    arguments = parser.parse_args(words)
    count = convert("--episodes", arguments.episodes, Annotated[int, Range(1, 100)])
    check_file(arguments.out, (".png", ".pdf"))

    from sd_cql.experiment.playback import Player  # imports torch
    from sd_cql.viz.skill_vectors import skill_layer, skill_vectors

    player = Player(arguments.run_dir, arguments.seed, arguments.engine, arguments.load_step)
    tasks = player.pair(convert("--tasks", arguments.tasks, Names))
    skill_layer(player.agent, player.algorithm)
    import_extra("sklearn", "skills", "the skill map")
    played, engine = player.play(tasks, count)

    from sd_cql.viz.skill_map import Sample, gather, project, write_map

    samples = []
    for task, episodes in zip(tasks, played, strict=True):
        vectors = skill_vectors(player.agent, player.algorithm, task, episodes)
        pairs = zip(scenes_of(task, episodes), vectors, strict=True)
        samples.append([Sample(scene, player.role(task.name), skills) for scene, skills in pairs])
    points = gather(samples)
    points["position"] = project(points["skill"], player.seed)
    step = player.checkpoint.step
    about = {"algorithm": player.algorithm, "step": step, "engine": engine, "seed": player.seed}
    title = f"Skill vectors of {player.algorithm} at step {step:,}, in {engine}"
    raw = write_map(arguments.out, points, title, about)
    print(f"{title}\nWrote {arguments.out}, and its {len(points['skill']):,} vectors to {raw}")
    return 0
