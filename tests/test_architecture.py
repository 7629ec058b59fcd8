"""What the import contracts in pyproject.toml cannot see: names in the text of the source."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
REGISTRATIONS = SOURCE / "envs/__init__.py", SOURCE / "__init__.py"
WORDS = {
    "smac": r"smac|\bsc2\b|starcraft|battle(?!_won)|marine|zealot",
    "navigation": r"navigat|grid_mpe",
    "spread": r"simple_spread|spread-|mpe2",
    "four_rooms": r"four.room|\brooms\b|maze",
}


@pytest.mark.parametrize("suite", WORDS)
def test_only_its_folder_and_its_registration_name_a_suite(suite):
    own = SOURCE / "envs" / suite
    named = [
        f"{path.relative_to(SOURCE)}: {line.strip()}"
        for path in SOURCE.rglob("*.py")
        if not path.is_relative_to(own) and path not in REGISTRATIONS
        for line in path.read_text().splitlines()
        if re.search(WORDS[suite], line, re.IGNORECASE)
    ]
    assert named == []
