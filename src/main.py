"""The entry point of a checkout: registers this folder as `sd_cql`, then runs the command line."""

import importlib.util
import sys
from pathlib import Path


def _register_package() -> None:
    folder = Path(__file__).resolve().parent
    # Left on the path, names such as `datasets` and `config` would hide other packages.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location("sd_cql", folder / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules["sd_cql"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


if __name__ in ("__main__", "__mp_main__"):  # the second is a spawned worker
    _register_package()

if __name__ == "__main__":
    try:
        from sd_cql.cli.main import main

        sys.exit(main())
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}; run 'make setup', then 'source .venv/bin/activate'")
