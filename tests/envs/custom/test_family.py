import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sd_cql.components.layout import Roles
from sd_cql.config.yaml_files import read_yaml
from sd_cql.envs.custom.family import FamilySection
from sd_cql.envs.lookup import suite_for
from sd_cql.experiment.settings.configure import configure
from sd_cql.runs.settings import stored_config
from sd_cql.utils.errors import InputError

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples/fires.yaml"


def read_suite(task_set):
    return suite_for(read_yaml(Path(task_set), ""))


FIRES = read_suite(EXAMPLE).settings.family


def edited(folder, old, new):
    assert old in EXAMPLE.read_text()
    (folder / "edited.yaml").write_text(EXAMPLE.read_text().replace(old, new))
    return str(folder / "edited.yaml")


def test_the_example_has_these_shapes_and_stands_in_the_docs():
    layout = read_suite(EXAMPLE).find_task(" Fires-3").layout
    assert (layout.obs_size, layout.state_size, layout.n_actions) == (9, 9, 6)
    assert layout.obs_columns("ally") == [7, 8]
    (shown,) = re.findall("```yaml\n(.*?)```", (ROOT / "docs/own-data.md").read_text(), re.S)
    assert shown in EXAMPLE.read_text()


@pytest.mark.parametrize(
    ("old", "new"),
    [("- ", ""), ("agents", "Agents"), ("enemy_actions: True", "enemy-actions: yes")],
)
def test_other_ways_to_type_it(tmp_path, old, new):
    assert read_suite(edited(tmp_path, old, new)).settings.family == FIRES


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("family:", "famly:", "did you mean 'family'?"),
        ("  name: fires", "  format: 2", "upgrade sd-cql"),
        ("  name: fires\n", "", "family.name is missing"),
        ("observation:", "observations:", "did you mean 'observation'?"),
        ("- own: [position]", "- enemies: [position]", "did you mean 'enemy'?"),
        ("- own: [position]", "- enemy: [position]", "two 'enemy' blocks"),
        ("- own: [position]", "", "no 'own' block"),
        ("own: [position]", "own: 4", "own must be a valid list"),
        ("- enemy: [burning, offset]", "", "add an 'enemy' block to its observation"),
        ("fires-5: ", "../up: ", "cannot have the name"),
        ("fires-5: ", "overall: ", "cannot have the name"),
        ("fires-5: ", "FIRES-2: ", "set twice"),
        ("fires-5: ", "fires-6: ", "test_tasks: the fires family has no task 'fires-5'"),
        ("agents: 5", "agents: 0", "fires-5.agents must be a whole number from 1 to 256"),
        (", enemies: 5", "", "fires-5.enemies=0; set 1 or more"),
        ("enemies: 5", "enemies: 0", "set 1 or more"),
        ("  tasks:", "  roles: {health: hp}\n  tasks:", "roles.health 'hp', which is not"),
        ("  tasks:", "  roles: {presence: x}\n  tasks:", "did you mean 'present'?"),
        ("offline_data_folder: fires-data", "", "set offline_data_folder"),
    ],
)
def test_a_fault_is_named(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        configure(None, None, {"task_set": edited(tmp_path, old, new)})


def test_roles_are_stated_or_have_their_usual_names(tmp_path):
    assert FIRES.entities.roles == Roles()
    stated = "  roles: {present: burning, unit_types: [position], offset: null}\n  tasks:"
    family = read_suite(edited(tmp_path, "  tasks:", stated)).settings.family
    assert family.entities.roles == Roles("burning", ("position",), offset=())
    assert FamilySection.read(family.to_dict()) == family


def test_the_family_may_have_any_name(tmp_path):
    task_set = edited(tmp_path, "name: fires", 'name: "Feux  d\'été\\e"')
    assert configure(None, None, {"task_set": task_set}).env == "Feux d'été?"


def test_bc_r_needs_to_be_told_its_return():
    with pytest.raises(InputError, match="set target_return"):
        configure("bc_r", None, {"task_set": EXAMPLE})


@pytest.mark.parametrize(
    ("task_set", "engine"),
    [(EXAMPLE, "registered"), (EXAMPLE, "none"), ("cn-expert", "navigation")],
)
def test_stored_settings_give_the_run_back(task_set, engine):
    config = configure(None, None, {"task_set": task_set})
    stored = json.loads(json.dumps(config.to_dict() | {"engine": engine}, sort_keys=True))
    assert stored_config(stored).to_dict() == config.to_dict()
    assert ("family" in stored) == (task_set == EXAMPLE)


_WORDS = st.sampled_from(["own", "ally", "enemy", "agents", "enemies", "1", "0", "", "true", "x"])
_VALUES = st.recursive(
    _WORDS | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(FIRES.to_dict())), _VALUES)
def test_any_value_is_refused_or_can_be_stored(key, value):
    try:
        family = FamilySection.read(FIRES.to_dict() | {key: value})
    except InputError:
        return
    assert FamilySection.read(json.loads(json.dumps(family.to_dict()))) == family
