"""Tables of logs, against episodes that are worked out by hand or by plain loops."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import sd_cql
from sd_cql.cli.main import main
from sd_cql.components.scaling import fit_scaling, scaled_vectors
from sd_cql.config.yaml_files import read_yaml
from sd_cql.datasets.formats.reading import select
from sd_cql.datasets.formats.tables import files, teams
from sd_cql.datasets.metadata import fingerprint
from sd_cql.envs.lookup import suite_for

pyarrow = pytest.importorskip("pyarrow")

# In episode 7, ann is done after one step and cy joins late. Episode 10 runs out of time, and has
# a last row with its final observation.
LOG = """\
episode,step,agent,x,load,action,reward,terminated,avail_wait
7,0,ann,1500.5,box,Left,1,1,1
7,0,bob,20,,wait,1,0,1
7,1,bob,21,bag,right,0.5,0,0
7,1,cy,-3,bag,left,0.5,0,1
7,2,bob,22,box,wait,2,1,1
7,2,cy,-4,box,left,2,1,1
10,0,bob,5,box,right,0,0,1
10,1,bob,6,bag,right,-1,0,1
10,2,bob,7,bag,,,,
"""
ENTITIES = """\
episode,step,id,size
7,0,a,1
7,1,b,2
7,2,b,3
7,2,c,4
10,2,a,5
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "_BATCH_BYTES", 200)
    monkeypatch.setattr(files, "_BATCH_ROWS", 4)


@pytest.fixture
def convert(capsys):
    def call(content, *words, name="logs.csv"):
        """Each task's episodes, or the refusal."""
        if content is not None:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        out, before = Path(f"out{len(list(Path().glob('out*')))}"), sorted(Path().iterdir())
        status = main(["convert", name, "--out", str(out), *words])
        call.shown, errors = capsys.readouterr()
        if status:
            assert (status, sorted(Path().iterdir()), errors.count("\n")) == (2, before, 1)
            return errors
        call.settings = settings = read_yaml(out / "task_set.yaml", "")
        tasks = map(suite_for(settings).find_task, settings["train_tasks"])
        return [select(out, task, "logged").read() for task in tasks]

    return call


def edited(old, new, text=LOG):
    assert old in text
    return text.replace(old, new)


def with_column(name, cells, text=LOG):
    return "".join(f"{a},{b}\n" for a, b in zip(text.splitlines(), [name, *cells], strict=True))


def test_a_small_log_gives_exactly_these_episodes(convert):
    (episodes,) = convert(LOG)
    family = episodes.layout.family
    assert family.observed_names("own") == ["x", "load=bag", "load=box", "present"]
    assert family.fixed_actions == ("left", "right", "wait")
    assert episodes.lengths.tolist() == [3, 2]
    assert episodes.reward.tolist() == [1, 0.5, 2, 0, 0, -1, 0]
    assert episodes.terminated.tolist() == [0, 0, 1, 0, 0, 0, 0]
    assert episodes.has_final.tolist() == [False, True]
    assert episodes.alive[episodes.step_rows].tolist() == [
        [1, 1, 0],
        [0, 1, 1],
        [0, 1, 1],
        *[[1, 0, 0]] * 2,
    ]
    assert episodes.actions[:3].tolist() == [[0, 2, 0], [0, 1, 0], [0, 2, 0]]
    assert episodes.avail_actions[1].tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    ann, bob, nobody = [1500.5, 0, 1, 1], [20, 0, 0, 1], [0] * 4
    assert episodes.obs[0].tolist() == [ann + bob + nobody, bob + ann + nobody, nobody * 3]
    assert episodes.state[[0, 6]].tolist() == [ann + bob + nobody, [7, 1, 0, 1, *nobody * 2]]
    for fact in (
        "0=left, 1=right, 2=wait",
        "1 terminal, 1 cut short",
        "2 episodes of 1 to 3 agents",
    ):
        assert fact in convert.shown
    assert main(["inspect", "out0"]) == 0


@pytest.mark.parametrize(("blank", "ids"), [("", "ab"), ("none", "ab"), ("-1", "01"), ("", "01")])
def test_a_column_that_is_filled_in_only_for_one_action_is_refused(convert, blank, ids):
    def log(shift):
        rows = (
            f"{e},{t},ann,{t},{'pick' if t % 2 else 'go'},0,"
            + (ids[e % 2] if t >> shift & 1 else blank)
            for e in range(6)
            for t in range(5)
        )
        return "\n".join(["episode,step,agent,x,action,reward,parcel", *rows])

    assert "'parcel' is filled in only when the action is 'pick'" in convert(log(0))
    if blank or ids == "ab":  # an empty cell among numbers is refused in any case
        assert len(convert(log(0), "--map=obs=parcel")[0]) == 6
        assert len(convert(log(1))[0]) == 6  # it now tells nothing about the action


def test_entities_share_slots_and_can_be_targets(convert):
    Path("things.csv").write_text(ENTITIES)
    log = with_column("target", ["a", "", "", "b", "", "c", "", "", ""])
    (episodes,) = convert(log, "--entities=things.csv")
    layout = episodes.layout
    seen = episodes.obs[[0, 1, 2, 4, 6], [0, 1, 1, 0, 0]][:, layout.obs_columns("enemy")]
    assert seen.tolist() == [[1, 1, 0, 0], [2, 1, 0, 0], [3, 1, 4, 1], [0] * 4, [5, 1, 0, 0]]
    assert (layout.family.fixed_actions, layout.family.attacks) == (("right", "wait"), True)
    assert episodes.actions[:3].tolist() == [[2, 1, 0], [0, 0, 2], [0, 1, 3]]
    assert episodes.avail_actions[:3, 1, 2:].tolist() == [[1, 0], [1, 0], [1, 1]]
    task = suite_for(convert.settings).find_task("logs-3")
    np.testing.assert_array_equal(
        task.suite.state_from_observations(task, episodes.obs), episodes.state
    )
    assert "not among the entities" in convert(
        edited("1,b\n", "1,c\n", log), "--entities=things.csv"
    )
    assert "no entity of this" in convert(edited("1,b\n", "1,z\n", log), "--entities=things.csv")
    Path("things.csv").write_text("game,name,size\n7,a,1\n10,b,2\n")
    (episodes,) = convert(LOG, "--entities=things.csv")
    assert episodes.state[:, -2].tolist() == [1] * 4 + [2] * 3
    Path("things.csv").write_text(edited("10,2", "11,2", ENTITIES))
    assert "line 6: no agent has a row in episode 11" in convert(LOG, "--entities=things.csv")


def test_the_network_sees_coordinates_relative_to_its_own(convert):
    Path("things.csv").write_text("episode,id,x,size\n1,a,30,5\n")
    log = "episode,step,agent,x,action,reward\n1,0,a,10,up,1\n1,0,b,30,down,1\n"
    (episodes,) = convert(log, "--entities=things.csv")
    assert episodes.obs[0].tolist() == [[10, 1, 30, 5, 1, 30, 1], [30, 1, 30, 5, 1, 10, 1]]
    obs = torch.from_numpy(episodes.obs[0])
    scaled = scaled_vectors(episodes.layout, fit_scaling([episodes]), "obs", obs)
    unit = np.std([10, 30, 30, 30, 30, 10])
    np.testing.assert_allclose(scaled[:, [2, 5]] * unit, [[20, 20], [0, -20]], atol=1e-4)
    assert convert(log, "--map=private=x")[0].layout.family.roles.centred == ()
    (episodes,) = convert(log.replace(",x,", ",mile,"), "--map=position=mile")
    assert episodes.layout.family.roles.centred == ("mile",)


def shuffled(text):
    header, *lines = text.splitlines(keepends=True)
    return header + "".join(np.random.default_rng(0).permutation(lines))


def quoted(text):
    csv.writer(out := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(csv.reader(text.splitlines()))
    return out.getvalue()


def numbered(text):
    return "".join(f"{n or ''},{line}\n" for n, line in enumerate(text.splitlines()))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LOG.replace(",", ";"), ""),
        (LOG.replace(",", "\t"), ""),
        (LOG.replace(",", ";").replace(".", ","), "--decimal=,"),
        (LOG.replace(",", " , "), ""),
        ("Robot logs, March\n\n" + LOG, ""),
        ("\ufeff" + LOG.replace("\n", "\r\n"), ""),
        (LOG.replace("\n", "\n\n") + ",,,,,,,,\n  \n", ""),
        (LOG.replace("\n", ",\n"), ""),
        (LOG.upper(), ""),
        (shuffled(LOG), ""),
        (quoted(LOG), ""),
        (edited("avail_wait", "Wait allowed"), ""),
        (edited("avail_wait", "may_wait"), "--map=masks=may_*"),
        (edited("7,0,bob", "7,0,\uff42ob\xa0"), ""),
        (numbered(LOG), ""),
        (edited("bag,,,,", "bag,NA,0,0,1"), ""),
        (edited("episode,step,agent", "Episode ID,timeStep,Player"), ""),
        (
            edited("action,reward,terminated", "cmd,gain,over"),
            "--map=action=cmd,reward=gain,terminated=over",
        ),
        (re.sub(r"\n(\d+),(\d)", r"\n\1.0,0.\2", LOG), ""),
        (re.sub(r"\n7,(\d)", r"\n7,10\1", LOG), ""),
        (edited(",1,1\n", ",True,yes\n"), ""),
        (with_column("won", "111111000"), "--map=ignore=won"),
        (with_column("note", "abcdefghi"), "--map=obs=x,load,ignore=*"),
        (edited("7,1,bob", "7,1,ann,0,box,left,0,1,0\n7,1,bob"), ""),
        (edited("7,1,bob", "7E+00,1,bob"), ""),
    ],
)
def test_ordinary_forms_give_the_same_episodes(convert, text, words):
    (expected,) = convert(LOG)
    found = convert(text, *words.split())
    assert not isinstance(found, str), found
    assert fingerprint(found[0]) == fingerprint(expected)


def test_parquet_with_lists_of_numbers_and_a_packed_csv(convert):
    import gzip

    from pyarrow import csv as arrow_csv
    from pyarrow import parquet

    (expected,) = convert(LOG)
    table = arrow_csv.read_csv("logs.csv")
    table = table.set_column(3, "obs", [[[each] for each in table["x"].to_pylist()]])
    parquet.write_table(
        table.set_column(4, "load", table["load"].dictionary_encode()), "logs.parquet"
    )
    assert fingerprint(convert(None, name="logs.parquet")[0]) == fingerprint(expected)
    assert fingerprint(convert(gzip.compress(LOG.encode()), name="logs.csv.gz")[0]) == fingerprint(
        expected
    )
    assert "cannot be read" in convert(Path("logs.parquet").read_bytes()[:-9], name="cut.parquet")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            LOG + LOG.splitlines()[2],
            "line 11: 'bob' has a second row in step 0 of episode 7, after line 3",
        ),
        (re.sub(r"\n7,1,.*", "", LOG), "step 1 of episode 7 is missing"),
        (re.sub(r"\n7,0,.*", "", LOG) + "3,0,a,1,,left,1,1,1", "step 0 of episode 7 is missing"),
        (re.sub(r"\n7,1,bob.*", "", LOG), "'bob' is missing from step 1 of episode 7"),
        (
            LOG.replace(",", ";").replace(".", ","),
            "'1500,5', which is not a number; if that is a decimal comma",
        ),
        (edited("1500.5", '"1,500.5"'), "no unit or grouping"),
        (edited(",21,", ",21 m,"), "line 4: 'x' holds '21 m'"),
        (edited(",21,", ",,"), "line 4: 'x' has no value"),
        (edited("7,0,bob", "7,0,Bob."), "'Bob.' here, but 'bob' elsewhere"),
        (edited("7,0,bob", "7,0,NA"), "line 3: 'agent' holds 'NA', which reads as a missing"),
        (edited("7,0,bob", "#REF!,0,bob"), "line 3: 'episode' holds '#REF!', a lone word"),
        (edited(",21,", ",inf,"), "line 4: 'x' is infinite"),
        (edited("bag,right,0.5", "bag,,0.5"), "'action' is empty, though other agents act"),
        (edited("bag,right,0.5", "bag,wait,0.5"), "'avail_wait' marks it as unavailable"),
        (edited("bag,right,0.5", "bag,right,0.7"), "--team-reward"),
        (edited("bag,,,", "bag,,4,"), "put each reward in the row of the action"),
        (edited("wait,1,0", "wait,1,1"), "'bob' acts again after 'terminated'"),
        (edited("wait,1,0", "wait,1,2"), "'terminated' is neither 0 nor 1"),
        (edited("terminated", "over"), "--map terminated=over"),
        (edited("action,", "cmd,"), "--map actions=NAME"),
        (with_column("available_slot", "110011001"), "ends in none of the actions"),
        (edited("load", "x"), "two columns called 'x'"),
        (with_column("won", "111111000"), "--map ignore=won"),
        (with_column("action_id", "012020111"), "could each be 'actions'"),
        (with_column("next_x", "123456789"), "not all of the next observation"),
        (
            re.sub("(?i)left|right|,wait", lambda m: m[0][0].strip("LlRr") + f"0.{len(m[0])}", LOG),
            "continuous",
        ),
        (LOG + "Total,9\n", "line 11: 'Total,9' has 2 cells"),
        (LOG.encode("utf-16"), "not UTF-8"),
        (edited("cy", "zoé").encode("latin-1"), "not UTF-8"),
        (LOG.partition("\n")[2], "add a header line"),
        (LOG.partition("\n")[0], "has no rows"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(convert, text, cause):
    assert cause in convert(text)


def steady(name="y", early=0, last=0):
    """Ten episodes of three steps and two agents, with a further column."""
    return f"episode,step,agent,x,action,reward,{name}\n" + "".join(
        f"{episode},{step},{agent},{step + agent},{2 * agent},1,{last if step == 2 else early}\n"
        for episode, step, agent in np.ndindex(10, 3, 2)
    )


@pytest.mark.parametrize(("early", "last"), [("", "timeout"), ("on", "over"), (1, 0), (0, 2)])
def test_a_column_that_tells_endings_in_another_way_is_no_feature(convert, early, last):
    assert "'status' changes only in last steps" in convert(steady("status", early, last))
    assert len(convert(steady("status", early, last), "--map=obs=status")[0]) == 10


@pytest.mark.parametrize("step", [0, 2])
def test_the_only_missing_row_is_not_taken_for_a_change_of_team(convert, step):
    log = re.sub(f"\n4,{step},1,.*", "", steady())
    assert f"'1' is missing from step {step} of episode 4" in convert(log)
    assert len(convert(log, "--allow-gaps")[0]) == 10


def test_an_unplayed_actions_mask_counts_unless_a_pattern_of_masks_leaves_it_out(convert):
    assert convert(steady("mask_3"))[0].avail_actions[0, 0].tolist() == [1, 1, 1, 0]
    assert convert(steady("avail_0"), "--map=ignore=avail_*")[0].avail_actions[0].all()


def test_numpys_text_files_and_a_grids_coordinates(convert):
    header, *lines = steady("col").replace(",x,", ",row,").splitlines()
    np.savetxt("logs.csv", np.loadtxt(lines, delimiter=","), delimiter=",", header=header)
    (episodes,) = convert(None)
    assert episodes.actions[0].tolist() == [0, 2]
    assert episodes.layout.family.roles.centred == ("row", "col")


def test_entities_must_keep_step_with_the_agents(convert):
    for rows, cause in (("7,1,a,1\n7,3,a,2", "number the steps alike"), ("10,1,a,1", "final obs")):
        Path("things.csv").write_text(f"episode,step,id,size\n{rows}\n")
        assert cause in convert(LOG, "--entities=things.csv")


def test_options_settle_what_a_log_leaves_open(convert):
    log = edited("bag,right,0.5", "bag,right,0.25")
    assert convert(log, "--team-reward=sum")[0].returns.tolist() == [6.75, -1]
    assert convert(log, "--team-reward=mean")[0].returns.tolist() == pytest.approx([2.25, -1])
    (episodes,) = convert(re.sub(r"\n7,1,bob.*", "", LOG), "--allow-gaps")
    assert episodes.alive[:3, 1].tolist() == [True, False, True]
    (episodes,) = convert(with_column("state_wind", "112233456"), "--map=private=load")
    family = episodes.layout.family
    assert family.observed_names("ally") == ["x", "present"]
    assert family.state_names("ally")[-1] == "state_wind"
    assert episodes.state[0].tolist() == [1500.5, 0, 1, 1, 1, 20, 0, 0, 1, 1, 0, 0, 0, 0, 0]


def test_numbered_actions_keep_their_numbers_and_next_values_end_a_time_out(convert):
    log = "ep,t,agent,x,next_x,action,reward,done,truncated\n1,0,a,1,2,3,1,0,0\n1,1,a,2,9,1,1,1,1\n"
    (episodes,) = convert(log)
    assert (episodes.layout.n_actions, episodes.actions[:2, 0].tolist()) == (4, [3, 1])
    assert (episodes.obs.ravel().tolist(), episodes.terminated.any()) == ([1, 2, 9], False)
    (episodes,) = convert(log, "--map=ignore=next_x")
    assert (episodes.lengths.tolist(), episodes.returns.tolist()) == ([1], [2])
    assert "'next_x' differs" in convert(edited("1,2,3", "1,5,3", log))


@pytest.mark.parametrize("seed", range(4))
def test_random_logs_keep_every_row_and_rare_sizes_join_a_task(convert, monkeypatch, seed):
    monkeypatch.setattr(teams, "_PIECE_BYTES", 4000)
    monkeypatch.setattr(files, "_BATCH_BYTES", 3000)
    random, lines, expected = np.random.default_rng(seed), [], set()
    for episode, size in enumerate([1] * 12 + [2] + [3] * 12 + [5]):
        length = random.integers(1, 6)
        for agent in range(size):
            first, last = np.sort(random.integers(length, size=2)) if agent else (0, length - 1)
            for step in range(first, last + 1):
                x, action = len(lines) + 1, random.integers(3)
                lines.append(f"e{episode},{step},{agent * 7},{x},{action},{episode + step / 8}\n")
                expected.add((episode + step / 8, step, agent, x, action))
    tasks = convert(shuffled("episode,step,agent,x,action,reward\n" + "".join(lines)))
    assert [(each.layout.n_agents, len(each)) for each in tasks] == [(1, 12), (5, 14)]
    found = {
        (each.reward[row], row - start, agent, each.obs[row, agent, 0], each.actions[row, agent])
        for each in tasks
        for start, length in zip(each.starts, each.lengths, strict=True)
        for row in range(start, start + length)
        for agent in np.flatnonzero(each.alive[row])
    }
    assert found == expected


def test_the_manuals_example(convert):
    page = (Path(__file__).parents[2] / "docs/tables.md").read_text()
    text, code = (re.search(f"```{each}\n(.*?)```", page, re.S)[1] for each in ("csv", "python"))
    (episodes,) = convert(text)
    assert episodes.returns.tolist() == [1, 1]
    exec(code, names := {})
    assert names["obs"][1] == [53000, 52800, 52400, 52800, 52200, 52000]


def test_the_manuals_observations_with_entities_are_the_stored_ones_and_can_be_played(convert):
    page = (Path(__file__).parents[2] / "docs/tables.md").read_text()
    exec("\n".join(re.findall("```python\n(.*?)```", page, re.S)), names := {})
    parcels = ["0,a,3,2", "0,b,9,9", "0,c,1,5", "1,a,3,2", "1,c,1,5"]  # b leaves its slot empty
    agents = ["0,ann,1,walk,,0", "0,bob,5,fetch,b,0", "1,ann,0,fetch,c,1", "1,bob,4,walk,,1"]
    entity_table, agent_table = (
        f"episode,step,{header}\n" + "".join(f"1,{row}\n" for row in rows)
        for header, rows in (("entity,x,weight", parcels), ("agent,x,action,target,reward", agents))
    )
    Path("parcels.csv").write_text(entity_table)
    (episodes,) = convert(agent_table, "--entities", "parcels.csv")
    assert (episodes.obs[1].tolist(), episodes.actions[1].tolist()) == (names["obs"], [3, 0])

    short = ["t_max=30", "batch_size=1", "lr=0.01", "seed=1", "use_tensorboard=False"]
    assert main(["--config=bc_t", "with", "task_set=out0/task_set.yaml", *short]) == 0
    policy = sd_cql.load_policy("results/sacred/1")
    policy.act(np.array(names["obs"]))
    assert (policy.probabilities > 0).any(0).tolist() == [True, True, False, True]
    policy.reset()
    policy.act(np.delete(names["obs"], [5, 6, 7], axis=1))
    assert policy.probabilities.shape == (2, 3)


def couriers(count, seed, choose):
    """Each walks a road, 200 m a step, to its own address. Yields the steps of one episode."""
    random = np.random.default_rng(seed)
    place, address = 52_000 + 200 * random.integers(12, size=(2, count))
    for step in range(12):
        rows = np.column_stack([place, address, random.uniform(3300, 4200, count)])
        actions = choose(rows, step)
        place = place + 200 * ((actions == "east") * 1 - (actions == "west"))
        yield rows, actions, (place == address).mean()


def test_three_commands_lead_from_a_csv_to_a_file_that_plays_twelve_agents(monkeypatch):
    monkeypatch.setattr(files, "_BATCH_BYTES", 1 << 16)
    onnxruntime = pytest.importorskip("onnxruntime")
    random, words = np.random.default_rng(0), np.array(["west", "stay", "east"])

    def careless(rows, step):
        best = words[np.sign(rows[:, 1] - rows[:, 0]).astype(int) + 1]
        return np.where(random.random(len(rows)) < 0.3, random.choice(words, len(rows)), best)

    returns = np.zeros(240)
    with Path("couriers.csv").open("w") as file:
        print("episode,step,agent,place_m,address_m,battery_mv,action,reward", file=file)
        for episode in range(240):
            for step, (rows, actions, reward) in enumerate(
                couriers(episode % 6 + 1, episode, careless)
            ):
                returns[episode] += reward
                for agent, row in enumerate(rows):
                    print(episode, step, agent, *row, actions[agent], reward, sep=",", file=file)

    assert main(["convert", "couriers.csv", "--out", "data"]) == 0
    short = ["t_max=150", "probe_steps=20", "critic_steps=50", "seed=1", "use_tensorboard=False"]
    assert main(["--config=relational", "with", "task_set=data/task_set.yaml", *short]) == 0
    assert main(["export", "results/sacred/1", "--out", "policy.onnx"]) == 0

    session = onnxruntime.InferenceSession("policy.onnx")
    about, hidden = json.loads(session.get_modelmeta().custom_metadata_map["sd_cql"]), {}

    def exported(rows, step):
        obs = [[*row, *np.delete(rows, agent, 0).ravel()] for agent, row in enumerate(rows)]
        inputs = {"obs": np.float32(obs), "avail_actions": np.ones((12, 3), bool)}
        inputs["hidden_state"] = (
            hidden["state"] if step else np.zeros((12, about["hidden_size"]), "f")
        )
        actions, hidden["state"] = session.run(["actions", "next_hidden_state"], inputs)
        return np.array(about["layout"]["fixed_actions"])[actions]

    earned = [sum(each[2] for each in couriers(12, 1000 + seed, exported)) for seed in range(20)]
    print(f"the logs earn {returns.mean():.2f}, and the policy {np.mean(earned):.2f}")
    assert np.mean(earned) >= returns.mean()
