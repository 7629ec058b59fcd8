"""Maps that the simulator is known to get wrong are refused or marked."""

import pytest

import sd_cql
from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.evidence import evidence_table
from sd_cql.envs.smac.scenarios import scenario


@pytest.mark.parametrize("name", ["1c3s5z", "2C_vs_64zg"])
def test_a_wrong_map_is_played_only_on_request(name):
    with pytest.raises(sd_cql.InputError, match=r"unreliable on .* points off.*engine=builtin"):
        sd_cql.make_env(name, engine="auto")
    assert not sd_cql.make_env(name, engine="builtin").reset().done.any()
    with pytest.warns(UserWarning, match="unreliable"):
        sd_cql.StarCraft2Env(name)


@pytest.mark.parametrize(
    ("name", "engine", "version", "mark"),
    [
        ("1c3s5z", "builtin", 2, "unreliable"),
        ("1c3s5z", "sc2", None, None),
        ("MMM2", "builtin", 1, "unreliable"),
        ("MMM2", "builtin", 2, None),
        ("3m_vs_3m", "builtin", 2, None),
        ("bane_vs_bane", "builtin", 2, None),
        ("3s5z", "builtin", 2, None),
        ("2m_vs_1z", "builtin", 2, "no evidence"),
        ("a map of one's own", "builtin", 2, "no evidence"),
        ("3m", "builtin", 99, "no evidence"),
    ],
)
def test_a_score_is_marked_by_the_evidence_for_its_version(name, engine, version, mark):
    caveat = find_task("3m").suite.score_caveat(name, engine, version)
    assert caveat is None if mark is None else caveat.startswith(mark)


@pytest.mark.parametrize("version", [1, 2])
def test_the_table_names_real_maps(version):
    assert [scenario(name).name for name in evidence_table(version)] == [*evidence_table(version)]
