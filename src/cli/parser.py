"""The argument parser of the commands that take flags."""

import argparse
from typing import NoReturn

from sd_cql.components.errors import InputError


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

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")
