"""Optional packages."""

import importlib
from typing import Any

from sd_cql.utils.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module}, which cannot be imported ({error}); "
            f"install sd-cql[{extra}]: in its clone, run pip install -e '.[{extra}]'"
        ) from None
