"""However a log names, nests and encodes its arrays, `convert` gets it right or names the array."""

import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from sd_cql.cli.main import main
from sd_cql.components.episodes import ranges
from sd_cql.datasets.formats.foreign import streams
from sd_cql.datasets.formats.reading import select
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.settings.task_sets import task_finder

FAMILY = """\
family:
  name: pair
  observation: [{own: [x, y]}, {ally: [offset]}]
  state: [{ally: [x]}]
  actions: [wait, left, right]
  tasks: {pair-2: {agents: 2}}
"""
LENGTHS = np.array([3, 5, 2, 4, 6, 2])
TIMED_OUT = np.array([False, True, False, True, False, False])
ENDS = np.cumsum(LENGTHS) - 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(streams, "_CHUNK_BYTES", 1200)
    Path("set.yaml").write_text(FAMILY)


def true_log(seed=0):
    random, count = np.random.default_rng(seed), LENGTHS.sum()
    log = {"actions": random.integers(3, size=(count, 2)), "reward": random.random(count, "f")}
    log["avail_actions"] = random.random((count, 2, 3)) < 0.5
    np.put_along_axis(log["avail_actions"], log["actions"][..., None], True, -1)
    for name, shape in {"obs": (2, 3), "state": (2,)}.items():
        log[name] = random.random((count, *shape), "f")
        log[f"next_{name}"] = np.roll(log[name], -1, 0)
        log[f"next_{name}"][ENDS] = random.random((len(ENDS), *shape), "f")
    log["terminated"] = np.isin(np.arange(count), ENDS[~TIMED_OUT])
    log["truncated"] = np.isin(np.arange(count), ENDS[TIMED_OUT])
    return log


def without(log, *names):
    return {name: each for name, each in log.items() if name not in names}


def save(arrays, form="npz"):
    if form == "npz":
        np.savez("log.npz", **arrays)
    elif form == "h5":
        with h5py.File("log.h5", "w") as file:
            file.update(arrays)
    else:
        for name, each in arrays.items():
            Path("log.folder", name).parent.mkdir(parents=True, exist_ok=True)
            np.save(f"log.folder/{name}.npy", each)
    return f"log.{form}"


@pytest.fixture
def convert(capsys):
    def call(path, *words):
        """The episodes, or the refusal."""
        options = ["--task=pair-2", "--task-set=set.yaml", "--quality=good"]
        if main(["convert", path, *options, *words]):
            assert not list(Path().glob("dataset*")) + list(Path().glob(".*"))
            (line,) = capsys.readouterr().err.splitlines()
            return line
        return select(Path("dataset"), task_finder("set.yaml")("pair-2"), "good").read()

    return call


def assert_true(episodes, log, has_finals=True):
    assert not isinstance(episodes, str), episodes
    assert episodes.lengths.tolist() == (LENGTHS - TIMED_OUT * (not has_finals)).tolist()
    rows = ranges(episodes.starts, LENGTHS)
    for name in ("obs", "state", "avail_actions", "actions", "reward", "terminated"):
        np.testing.assert_array_equal(getattr(episodes, name)[rows], log[name], name)
    for name in ("obs", "state") * has_finals:
        finals = getattr(episodes, name)[episodes.starts + LENGTHS]
        np.testing.assert_array_equal(finals, log[f"next_{name}"][ENDS])


def for_each_agent(values):
    return np.stack([values, values], 1)


NAMES = {  # the last of each is no usual name
    "obs": ["obs", "Observations", "observation/agents_view", "sensors"],
    "state": ["state", "infos/state", "globalState", "world"],
    "avail_actions": ["avail_actions", "infos/legals", "legal_action_mask", "allowed"],
    "actions": ["actions", "a", "steps/Action", "u"],
    "reward": ["reward", "rewards", "next/reward", "payoff"],
    "terminated": ["terminated", "terminals", "next/terminations", "over"],
    "truncated": ["truncated", "infos/TimeLimit.truncated", "time-outs", "infos/cut"],
    "next_obs": ["next_obs", "next/observation", "next_observations", "obs2"],
    "next_state": ["next_state", "next/state", "new_states", "state2"],
}
FLAG_FORMS = [for_each_agent, lambda each: each[:, None], np.float32, np.int8]
READABLE = {
    "obs": [np.float64, np.asfortranarray],
    "state": [np.float64, lambda each: each.astype(">f4")],
    "avail_actions": [np.float32, np.uint8],
    "actions": [np.float32, lambda each: each[..., None], lambda each: np.eye(3)[each]],
    "reward": [for_each_agent, lambda each: each[:, None], np.float64],
    "terminated": FLAG_FORMS,
    "truncated": FLAG_FORMS,
}
UNREADABLE = {
    "obs": [lambda each: each.swapaxes(0, 1), lambda each: each.swapaxes(1, 2)],
    "state": [lambda each: each[:-1]],
    "avail_actions": [
        lambda each: np.where(each, 0, -1e9),
        lambda each: np.where(each, 1, -1),
        np.logical_not,
    ],
    "actions": [lambda each: each + 1, lambda each: each.astype("S")],
    "reward": [lambda each: for_each_agent(each) * [1, 0.5]],
    "terminated": [lambda each: 0.99 * ~each, lambda each: 2 * each - 1],
    "truncated": [lambda each: np.roll(each, 1), np.flatnonzero],
}


@pytest.mark.parametrize("seed", range(60))
def test_a_renamed_nested_and_encoded_log_is_true_or_refused_by_name(convert, seed):
    random, log = np.random.default_rng(seed), true_log(seed)
    spoilt = random.choice(list(UNREADABLE)) if seed % 3 == 0 else None
    has_finals = spoilt == "truncated" or random.random() < 0.5
    arrays, unusual, names, form = {}, {}, {}, random.choice(["npz", "h5", "folder"])
    for role, values in (log if has_finals else without(log, "next_obs", "next_state")).items():
        name = random.choice(NAMES[role], p=[0.3, 0.3, 0.3, 0.1])
        names[role] = stored = "run/" * (seed % 4 == 1 and form != "folder") + name
        unusual |= {role: stored} if name == NAMES[role][-1] else {}
        forms = UNREADABLE[role] if role == spoilt else [np.asarray, *READABLE.get(role, ())]
        arrays[stored] = forms[random.integers(len(forms))](values)
    if random.random() < 0.3:
        arrays["infos/entropy"], unusual["ignore"] = log["reward"], "infos/entropy"
    path = save(arrays, form)
    if unusual:
        refusal = convert(path)
        assert all(f"'{name}'" in refusal for name in unusual.values())
        assert "--map" in refusal
    found = convert(path, "--map", ",".join(map("=".join, unusual.items())))
    if spoilt == "truncated" and "next" in found:  # misplaced flags show in the next observations
        assert "no episode ends" in found
    elif spoilt:
        assert f"'{names[spoilt]}'" in found
    else:
        assert_true(found, log, has_finals)


@pytest.mark.parametrize("form", ["done", "lengths", "episode", "first", "padded", "filled"])
def test_the_ways_to_say_where_episodes_end(convert, form):
    log, numbers = true_log(), np.repeat(np.arange(len(LENGTHS)), LENGTHS)
    arrays = without(log, "truncated")
    if form == "done":
        arrays = without(log, "terminated") | {"dones": log["terminated"] | log["truncated"]}
    elif form in ("padded", "filled"):
        used = np.arange(7) < LENGTHS[:, None]
        for name, each in arrays.items():
            arrays[name] = np.zeros((*used.shape, *each.shape[1:]), each.dtype)
            arrays[name][used] = each
        arrays |= {"filled": used} if form == "filled" else {"lengths": LENGTHS}
    else:
        firsts = np.diff(numbers, prepend=-1)
        arrays[form] = {"lengths": LENGTHS, "episode": 7 - numbers, "first": firsts}[form]
    assert_true(convert(save(arrays)), log)


def test_an_agent_that_is_flagged_once_as_it_leaves_is_out_of_play_from_then_on(convert):
    log = true_log()
    leaves, gone = ENDS[4] - 3, slice(ENDS[4] - 2, ENDS[4] + 1)
    arrays = {name: np.float32(each) for name, each in log.items()}
    arrays |= {name: for_each_agent(arrays[name]) for name in ("terminated", "reward")}
    arrays["terminated"][[leaves, ENDS[4]], 0] = 1, 0
    arrays["actions"][gone, 0] = 0, 1, 2
    assert "goes on acting after 'terminated'" in convert(save(arrays))
    for name in ("obs", "actions", "reward"):
        arrays[name][gone, 0] = np.nan
    log["obs"][gone, 0] = log["actions"][gone, 0] = 0
    log["avail_actions"][gone, 0] = True, False, False
    assert_true(convert(save(arrays)), log)


def test_the_next_observation_of_an_environment_that_resets_itself_is_not_final(convert):
    log = true_log()
    log |= {f"next_{name}": np.roll(log[name], -1, 0) for name in ("obs", "state")}
    assert_true(convert(save(log)), log, has_finals=False)


@pytest.mark.parametrize(
    ("change", "words", "cause"),
    [
        (lambda log: without(log, "truncated"), "", "no episode ends, yet 'next_obs' differs"),
        (lambda log: without(log, "next_state"), "", "--map next_state=NAME"),
        (lambda log: without(log, "state", "next_state"), "", "needs a state"),
        (lambda log: log | {"infos/reward": log["reward"]}, "", "could each be 'reward'"),
        (lambda log: log | {"lengths": [22]}, "", "that 'lengths' continues"),
        (lambda log: log | {"episode": np.arange(22) % 2}, "", "comes back to an episode"),
        (lambda log: log | {"alive": ~log["terminated"]}, "", "'alive' has no agent in play"),
        (lambda log: log | {"is_last": log["truncated"]}, "", "whose role is unknown"),
        (dict, "--map=rewrd=reward", "did you mean 'reward'?"),
        (dict, "--map=reward=rwd", "has no 'rwd'"),
        (dict, "--map=reward", "write ROLE=NAME"),
    ],
)
def test_refusals(convert, change, words, cause):
    assert cause in convert(save(change(true_log())), *words.split())


def test_a_link_in_an_hdf5_file_is_followed_and_a_group_can_be_left_out(convert):
    log = true_log()
    save(without(log, "truncated") | {"x/cut": log["truncated"], "x/seed": 3}, "h5")
    with h5py.File("log.h5", "a") as file:
        file["timeouts"] = h5py.SoftLink("/x/cut")
    assert_true(convert("log.h5", "--map=ignore=x"), log)


@pytest.mark.parametrize("place", [slice(0, 2), slice(3, 5)])
def test_a_family_without_a_state_and_a_folder_with_ids_and_lengths(convert, place):
    Path("set.yaml").write_text(FAMILY.replace("  state: [{ally: [x]}]\n", ""))
    log = true_log()
    obs = np.insert(log["obs"], [place.start] * 2, 0, axis=2)
    obs[..., place] = np.eye(2)
    arrays = {"obs": obs, "legals": log["avail_actions"], "actions": log["actions"]}
    arrays |= {"rewards": log["reward"], "path_lengths": LENGTHS, "discounts": np.ones(22)}
    episodes = convert(save(arrays, "folder"))
    assert (episodes.lengths.tolist(), episodes.terminated.sum()) == (LENGTHS.tolist(), 6)
    np.testing.assert_array_equal(episodes.obs[episodes.step_rows], log["obs"])
    np.testing.assert_array_equal(episodes.state, episodes.obs[..., :2].reshape(-1, 4))


def test_a_vault_of_environments_side_by_side(convert):
    tensorstore = pytest.importorskip("tensorstore")
    logs = [without(true_log(seed), "next_obs", "next_state") for seed in (0, 1)]
    arrays = {f"{name}.": np.stack([each[name] for each in logs]) for name in logs[0]}
    for name, each in (arrays | {"vault_index": np.int32([ENDS[-1]])}).items():
        store = {"driver": "ocdbt", "base": f"file://{Path.cwd()}/vault/", "path": name}
        spec, options = (
            {"driver": "zarr", "kvstore": store},
            {"dtype": each.dtype, "shape": each.shape},
        )
        tensorstore.open(spec, create=True, **options).result().write(each).result()
    about = {"version": 1.2, "structure_shape": dict.fromkeys(logs[0], "()")}
    Path("vault/metadata.json").write_text(json.dumps(about))
    returns = [np.add.reduceat(each["reward"], ENDS + 1 - LENGTHS)[:-1] for each in logs]
    assert convert("vault").returns == pytest.approx(np.concatenate(returns))


def test_lengths_that_outlast_the_end_flag_are_refused(convert):
    arrays = {name: each[None, :4] for name, each in true_log().items() if "next" not in name}
    assert "'lengths' goes on after the end flag" in convert(save(arrays | {"lengths": [4]}))


@pytest.mark.parametrize(("name", "end"), [("terminals", 99), ("dones", 99), ("terminals", 5)])
def test_joined_episodes_are_refused_where_the_step_limit_is_known(capsys, name, end):
    layout = find_task("cn-2").layout
    arrays = {"obs": np.zeros((100, 2, layout.obs_size)), "actions": np.zeros((100, 2))}
    save(arrays | {"reward": np.ones(100), name: np.arange(100) == end})
    assert main(["convert", "log.npz", "--task=cn-2", "--quality=good"]) == 2
    assert "add the time-outs" in capsys.readouterr().err


@pytest.mark.parametrize("form", ["dones", "lengths", "terminals"])
@pytest.mark.parametrize(("name", "truncates"), [("spread-2", True), ("cn-2", False)])
def test_without_flags_for_them_time_outs_are_told_by_the_step_limit(capsys, name, truncates, form):
    task = find_task(name)
    lengths = np.array([task.episode_limit, 4])
    count, layout = lengths.sum(), task.layout
    arrays = {"obs": np.zeros((count, 2, layout.obs_size)), "actions": np.zeros((count, 2))}
    arrays |= {"state": np.zeros((count, layout.state_size)), "reward": np.ones(count)}
    arrays[form] = lengths if form == "lengths" else np.isin(range(count), lengths.cumsum() - 1)
    assert main(["convert", save(arrays), f"--task={name}", "--quality=good"]) == 0
    episodes = select(Path("dataset"), task, "good").read()
    is_cut = truncates and form != "terminals"
    is_terminal = episodes.terminated[episodes.starts + episodes.lengths - 1]
    assert is_terminal.tolist() == [not is_cut, True]
    assert episodes.returns.tolist() == lengths.tolist()
    assert ("reaches the task's limit" in "".join(capsys.readouterr())) == is_cut


@pytest.mark.parametrize("name", ["3m", "cn-2", "train", "spread-2", "lbf-8-2-3"])
def test_a_suite_says_truly_whether_its_step_limit_truncates(name):
    pytest.importorskip({"spread-2": "mpe2", "lbf-8-2-3": "lbforaging"}.get(name, "numpy"))
    task = find_task(name)
    if name == "3m":  # idle marines die before its own limit
        task = replace(task, episode_limit=3)
    with task.suite.make_env(task, 1, 0) as env:
        step = env.reset()
        for _ in range(task.episode_limit):
            assert not step.done[0]
            step = env.step(step.avail_actions.argmax(-1))
    assert step.done[0]
    assert (step.truncated is not None and step.truncated[0]) == task.suite.truncates_at_limit


def test_mpe2s_own_columns_state_and_rewards():
    env = pytest.importorskip("mpe2.simple_spread_v4").parallel_env(N=2, max_cycles=4)
    seen, steps = env.reset(seed=1)[0], []
    while env.agents:
        before, state = list(seen.values()), env.state()
        seen, rewards, _, cut, _ = env.step(dict.fromkeys(env.agents, 2))
        after = (list(each.values()) for each in (seen, rewards, cut))
        steps.append((before, state, *after, env.state(), [2, 2]))
    names = "obs", "state", "next_obs", "rewards", "truncations", "next_state", "actions"
    log = dict(zip(names, map(np.array, zip(*steps, strict=True)), strict=True))
    assert main(["convert", save(log), "--task=spread-2", "--quality=good"]) == 0
    episodes = select(Path("dataset"), find_task("spread-2"), "good").read()
    np.testing.assert_array_equal(episodes.obs[1:], log["next_obs"][..., :10])
    landmarks = [each.state.p_pos for each in env.unwrapped.world.landmarks]
    np.testing.assert_allclose(episodes.state[-1, -4:], np.ravel(landmarks), atol=1e-6)
    assert episodes.returns == pytest.approx(log["rewards"].mean(1).sum())
    assert not episodes.terminated.any()


def test_generated_data_keeps_its_origin():
    words = ["cn-2", "--quality=expert", "--episodes=3", "--out=made", "--name=n"]
    assert main(["collect", *words]) == 0
    assert main(["convert", "made/cn-2/expert/n/part_0.h5", "--task=cn-2", "--quality=x"]) == 0
    cards = [json.loads(each.read_text()) for each in Path().glob("*/cn-2/*/*/card.json")]
    assert len(cards) == 2
    assert len({(each["engine"], each["policy"], each["return_mean"]) for each in cards}) == 1
