"""`sd-cql export`: a run's policy as one ONNX file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from sd_cql.cli.outputs import check_file, user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.config.loader import RUN_TYPES
from sd_cql.config.schema import TestPolicy
from sd_cql.config.values import Range, convert
from sd_cql.runs.checkpoints import find_checkpoint
from sd_cql.utils.console import say
from sd_cql.utils.files import atomic
from sd_cql.utils.text import plain

_DESCRIPTION = """\
Write a run's policy as one ONNX file that plays any team size. It takes obs, avail_actions and
hidden_state for each agent of a team, and gives actions, next_hidden_state and probabilities."""


def run(words: Sequence[str]) -> int:
    parser = CommandParser("export", _DESCRIPTION)
    add = parser.add_argument
    add("run_dir", type=user_path, metavar="RUN_DIR", help="a run, or one of its checkpoints")
    add("--out", type=user_path, default=Path("policy.onnx"), help="(default: policy.onnx)")
    add("--load-step", default="0", metavar="STEP", help="a checkpoint other than the latest")
    add("--task", help="the task of a checkpoint of PyMARL's")
    add("--test-policy", metavar="RULE", help="greedy, sample or auto (default: as in its tests)")
    add("--seed", default="0", metavar="N", help="of the actions that it samples (default: 0)")
    arguments = parser.parse_args(words)
    check_file(arguments.out, (".onnx",))
    step = convert("--load-step", arguments.load_step, RUN_TYPES["load_step"])
    checkpoint = find_checkpoint(arguments.run_dir, step, "the run", "--load-step", arguments.task)
    chosen = arguments.test_policy or checkpoint.settings["test_policy"]
    mode = convert("--test-policy", chosen, TestPolicy)
    seed = convert("--seed", arguments.seed, Annotated[int, Range(0, 2**24)])  # stored as a float

    from sd_cql.experiment.export import onnx_model  # imports torch

    content = onnx_model(checkpoint, mode, seed)
    with atomic(arguments.out) as draft:
        draft.write_bytes(content)
    name = checkpoint.settings["name"]
    say(plain(f"Wrote {arguments.out}: {name} at step {checkpoint.step:,}, {len(content):,} bytes"))
    return 0
