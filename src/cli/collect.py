"""`sd-cql collect`: expert, medium and medium-replay datasets of one map, in ODIS's format."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sd_cql.cli.arguments import parse_arguments
from sd_cql.cli.outputs import folder_name, user_path
from sd_cql.cli.parser import ENGINE_HELP, CommandParser
from sd_cql.config.values import Count, Names, Share, convert
from sd_cql.envs.lookup import scoped

_DESCRIPTION = """\
Write datasets of one map to OUT/MAP/QUALITY/NAME/, in ODIS's format, each with metadata.
Unless told otherwise, the map's shipped team plays, or the script on a map that has none."""
_EXAMPLES = """\
examples:
  sd-cql collect 5m_vs_6m
  sd-cql collect 8m --train qmix_cpu with t_max=500000 engine=builtin seed=1
  sd-cql collect 8m --checkpoint results/sacred/1 --quality expert,medium
  sd-cql collect 3m --script --episodes 500 --out my-data
  sd-cql collect fires-3 --policy my_plugin:nearest_fire --quality expert"""


def run(words: Sequence[str]) -> int:
    arguments, settings = _parse(words)
    count = convert("--episodes", arguments.episodes, Count)
    winrate = convert("--medium-winrate", arguments.medium_winrate, Share | None)
    qualities, now = (
        convert("--quality", arguments.quality, Names),
        time.strftime("%Y-%m-%d_%H-%M-%S"),
    )
    name = now if arguments.name is None else folder_name(arguments.name)

    from sd_cql.experiment.data.collect import Request, collect  # imports torch

    player = arguments.train, arguments.checkpoint, arguments.script, winrate, arguments.policy
    collect(Request(arguments.map, qualities, count, arguments.out, name, *player), settings)
    return 0


def _parse(words: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
    parser = CommandParser("collect", _DESCRIPTION, _EXAMPLES)
    add, player = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("map", metavar="MAP", help="such as 5m_vs_6m or cn-3")
    player("--train", metavar="CONFIG", help="train a team first: qmix, qmix_cpu or a YAML file")
    player("--checkpoint", type=user_path, metavar="PATH", help="a run, or one of its checkpoints")
    player("--script", action="store_true", help="the scripted team")
    player("--policy", metavar="MODULE:NAME", help="your function of (obs, avail_actions, rng)")
    add(
        "--quality",
        help="any of expert,medium,medium-replay (default: all), or a word for --policy",
    )
    add("--episodes", default="2000", metavar="N", help="of each quality (default: 2000)")
    add("--medium-winrate", metavar="RATE", help="at which a trained team is medium (default: 0.5)")
    add("--out", type=user_path, default=Path("dataset"), help="(default: dataset)")
    add("--name", help="of the new folders (default: the date and time)")
    add("--seed", help="(default: 0)")
    add("--engine", help=ENGINE_HELP)
    add("settings", nargs="*", default=[], metavar="with KEY=VALUE")
    arguments = parser.parse_intermixed_args(words)
    flags = [f"{key}={value}" for key in ("seed", "engine") if (value := getattr(arguments, key))]
    parsed = parse_arguments([*arguments.settings, *flags])
    if parsed.algorithm or parsed.environment or parsed.print_config:
        parser.error("collect takes its algorithm from --train, and its environment from MAP")
    if arguments.medium_winrate and not (arguments.train or arguments.checkpoint):
        parser.error("--medium-winrate needs --train or --checkpoint")
    playing = ["seed", "engine", "threads", *sorted(scoped("machine"))]
    for key in parsed.overrides:
        if not (arguments.train or key in playing or key.startswith("env_args.")):
            parser.error(f"without --train, only {', '.join(playing)} can be set, not {key}")
    return arguments, parsed.overrides
