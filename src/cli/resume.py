"""`resume`: finish a stopped run in its own directory, as if it had never stopped."""

from collections.abc import Sequence

from sd_cql.cli.arguments import parse_arguments
from sd_cql.cli.outputs import user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.runs.identity import changeable_keys


def run(words: Sequence[str]) -> int:
    parser = CommandParser(
        "resume",
        "Finish a stopped run in its own directory, with the result of a run never stopped.",
        f"settings that may follow: {', '.join(changeable_keys())}\n"
        "To change any other, go on in a new run: sd-cql with checkpoint_path=RUN_DIR KEY=VALUE",
    )
    parser.add_argument("run_dir", metavar="RUN_DIR", help="such as results/sacred/1")
    parser.add_argument("settings", nargs="*", default=[], metavar="with KEY=VALUE")
    arguments = parser.parse_args(words)
    settings = parse_arguments(arguments.settings)
    if settings.algorithm or settings.environment or settings.print_config:
        parser.error("resume takes its algorithm and environment from the run")

    from sd_cql.experiment.resume import resume  # imports torch

    resume(user_path(arguments.run_dir), settings.overrides)
    return 0
