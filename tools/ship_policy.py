"""Copy a run's final policy into the package, where shipped:NAME finds it.

python -m tools.ship_policy RUN_DIR NAME
"""

import argparse
import shutil
from pathlib import Path

from sd_cql.runs.checkpoints import AGENT, POLICIES, find_checkpoint
from sd_cql.runs.directory import CHECKPOINT

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("name")
    arguments = parser.parse_args()
    checkpoint = find_checkpoint(arguments.run)
    if checkpoint.step < checkpoint.settings["t_max"]:
        parser.error(f"{arguments.run} has not finished; resume it first")
    (target := POLICIES / arguments.name).mkdir(parents=True, exist_ok=True)
    for name in (CHECKPOINT, AGENT):
        shutil.copyfile(checkpoint.folder / name, target / name)
