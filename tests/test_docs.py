"""The manual's examples run, at a smaller size, and its links lead somewhere."""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml

import sd_cql
from sd_cql import envs
from sd_cql.cli.main import main
from sd_cql.utils.version import VERSION
from tests.cli.test_pymarl import random_agent
from tools import settings_page

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
SHORT = {"t_max": 2, "test_interval": 1, "test_nepisode": 2, "offline_data_size": 10}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def run_line(line, monkeypatch):
    program, *words = shlex.split(line, comments=True)
    if program == "python":
        monkeypatch.setattr(sys, "argv", words)
        runpy.run_path(str(ROOT / words[0]), run_name="__main__")
        return
    if words[0] == "collect":
        words += ["--episodes", "10"]
    elif "with" in words:
        short = {"test_nepisode": 2} if "evaluate=True" in words else SHORT
        is_relational = {"--config=relational", "relational,bc_t"} & set(words)
        short = short | ({"probe_steps": 2} if is_relational else {})
        words = [word for word in words if word.partition("=")[0] not in short]
        words += [f"{key}={value}" for key, value in short.items()]
    # Ten episodes are too few for `estimate` to check its model, so it refuses.
    assert main(words) == 2 * (words[0] == "estimate"), line


def test_the_tutorial(monkeypatch, capsys):
    for line in "".join(blocks("tutorial.md", "sh")).replace("\\\n", "").splitlines():
        run_line(line, monkeypatch)
    assert re.search("seeds +3 +3", capsys.readouterr().out)
    played = json.loads(Path("results/sacred/2/summary.json").read_text())["tasks"]
    assert list(played) == ["20m", "8m_vs_9m"]
    assert Path("battle.gif").read_bytes().startswith(b"GIF")
    assert Path("report/curves.png").read_bytes().startswith(b"\x89PNG")
    assert "relational" in Path("report/report.html").read_text()


def test_from_logs_to_an_exported_policy(monkeypatch, capsys):
    Path("logs.yaml").write_text(blocks("from-logs.md", "yaml")[0])
    for line in "".join(blocks("from-logs.md", "sh")[:2]).splitlines():
        run_line(line, monkeypatch)
    out, error = capsys.readouterr()
    assert "can be held out" in error
    assert re.search("12m: won [0-9]+ of 10", out)
    assert "validation/agreement" in Path("report/report.csv").read_text()


def test_the_python_examples_for_other_tools(monkeypatch, capsys):
    monkeypatch.setattr(envs.REGISTRY, "_entries", dict(envs.REGISTRY._entries))
    train, small = sd_cql.train, {"t_max": 50, "batch_size_run": 2, "batch_size": 2}
    monkeypatch.setattr(sd_cql, "train", lambda *a, **k: train(*a, **k | small, test_nepisode=2))
    for code in blocks("interop.md", "python"):
        exec(code, {"__name__": "example"})
    assert "'battles_game': 1" in capsys.readouterr().out
    assert json.loads(Path("results/sacred/1/summary.json").read_text())["mean_return"]


def test_the_commands_for_other_tools(monkeypatch, capsys):
    shutil.copytree(ROOT / "tests/datasets/3m.vlt", "vaults/3m.vlt")
    for folder in ("pymarl/models/100", "pymarl/sacred/1"):
        Path(folder).mkdir(parents=True)
    torch.save(random_agent("3m"), "pymarl/models/100/agent.th")
    files = {
        "config": {"name": "qmix", "env": "sc2", "seed": 1, "t_max": 10},
        "info": {"test_battle_won_mean": [0.5], "test_battle_won_mean_T": [10]},
        "run": {"status": "COMPLETED"},
    }
    for name, content in files.items():
        Path(f"pymarl/sacred/1/{name}.json").write_text(json.dumps(content))
    for block in blocks("interop.md", "sh"):
        for line in block.splitlines():
            run_line(line, monkeypatch)
        shutil.rmtree("dataset", ignore_errors=True)
    assert "qmix (PyMARL)" in capsys.readouterr().out
    assert Path("copies/1/config.json").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text(), re.M)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{target}#{anchor}"


def test_the_settings_page_is_that_of_the_schema():
    assert settings_page.PAGE.read_text("utf-8") == settings_page.page(), "run make settings"


def test_the_readme_lists_every_page():
    listed = re.findall(
        r"\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text().split("## Manual")[1]
    )
    assert set(listed) == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == VERSION
