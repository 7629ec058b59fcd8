"""A user's function as a behaviour policy."""

from pathlib import Path

from sd_cql.cli.main import main
from sd_cql.experiment.data.stored import load_dataset


def test_the_generator_may_have_any_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("dice.py").write_text(
        "act = lambda obs, mask, dice: (dice.random(mask.shape) * mask).argmax(1)"
    )
    assert main(["collect", "cn-2", "--policy=dice:act", "--episodes=3"]) == 0
    assert len(set(load_dataset(Path("dataset"))["actions"].ravel())) > 1
