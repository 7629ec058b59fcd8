"""The argument parser of the commands that take flags."""

import argparse
from typing import NoReturn

from sd_cql.utils.errors import InputError

ENGINE_HELP = "auto (default), builtin, or another engine of the task's suite"


class CommandParser(argparse.ArgumentParser):
    """Refuses bad arguments in one line, like every other bad input."""

    def __init__(self, command: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            f"sd-cql {command}",
            description=description,
            epilog=epilog,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def add_play_flags(self) -> None:
        self.add_argument("--seed", help="of the episodes (default: 0)")
        self.add_argument("--engine", help=ENGINE_HELP)
        self.add_argument("--load-step", metavar="STEP", help="a checkpoint other than the latest")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")
