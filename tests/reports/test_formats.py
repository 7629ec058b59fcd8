"""Each format is read back by a real parser, and every label must come out as it went in."""

import csv
import io
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sd_cql.reports.curves import choose_styles, curves_figure
from sd_cql.reports.page import as_page
from sd_cql.reports.rendering import _markdown, as_csv, as_latex, as_markdown, as_text
from sd_cql.reports.tables import lay_out
from sd_cql.utils.plots import encoded, plain_style
from tests.reports.samples import report_of, write_run

LABELS = [
    "_a_b_",
    "<script>x</script>",
    "a|b",
    "=1+1",
    r"$\broken{$ & 5% #1",
    "[x](y) *z* --",
    "~~^`c`&amp;",
]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module", params=["columns", "ranked"])
def awkward(tmp_path_factory, request):
    """A report with every label as an algorithm, a task set, a setting's value and a folder."""
    root = tmp_path_factory.mktemp("labels")
    for label in LABELS:
        for seed in (1, 2):
            write_run(root, seed, seed / 4, name=label, t_max=500)
        tasks = ["3m", f"{LABELS.index(label) + 6}m"]
        write_run(root, summary={"task_set": label}, t_max=500, test_tasks=tasks)
        write_run(root, remark=label, t_max=500)
        (write_run(root / label.replace("/", ""), t_max=500) / "config.json").unlink()
    report = report_of(root)
    return report, lay_out(report, task_intervals=False, layout=request.param)


def test_text(awkward):
    text = as_text(*awkward)
    assert all(f"\n{label}: win rates" in text and text.count(label) >= 3 for label in LABELS)


def test_markdown(awkward):
    page = Page(MARKDOWN.render(as_markdown(*awkward)))
    assert page.tags - {"strong", "em"} == {
        "h2",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "p",
        "ul",
        "li",
    }
    assert all(page.texts.count(label) >= 2 for label in LABELS)
    assert set(awkward[0].notes) <= set(page.texts)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.text("ab1_*|\\<>[]()!`&#;~=$-é", min_size=1, max_size=8))
def test_any_label_survives_a_markdown_cell(label):
    page = Page(MARKDOWN.render(f"| {_markdown(label)} | x |\n| -- | -- |\n"))
    assert [text for text in page.texts if text.strip()] == [label, "x"]


def test_page(awkward):
    report, tables = awkward
    page = Page(as_page(report, tables, [b"picture"] * len(tables)))
    assert not page.tags & {"script", "link", "a"}
    assert all(link.startswith("data:image/png") for link in page.links)
    assert all(page.texts.count(label) >= 2 for label in LABELS)
    assert set(report.notes) <= set(page.texts)


def test_csv(awkward):
    rows = list(csv.DictReader(io.StringIO(as_csv(*awkward))))
    expected = {"'=1+1" if label == "=1+1" else label for label in LABELS}
    assert {row["algorithm"] for row in rows} == expected | {"sd_cql"}
    assert {row["task_set"] for row in rows} == expected | {"toy"}
    assert {(row["engine"], row["origin"]) for row in rows} == {("builtin", "measured")}
    row = next(row for row in rows if (row["algorithm"], row["role"]) == ("a|b", "overall"))
    assert ",2,500,mean,overall,37.5,17.6777,0,100,,test/win_rate," in ",".join(row.values())


def test_latex_escapes(awkward):
    text = as_latex(*awkward)
    for escaped in (r"\_a\_b\_", r"\textless{}script", r"a\textbar{}b", r"\$\textbackslash{}"):
        assert escaped in text
    assert "{[}x{]}(y) {*}z{*} -{}-" in text


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and poppler"
)
def test_latex_compiles(awkward, tmp_path):
    (tmp_path / "main.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        f"\n{as_latex(*awkward)}\\end{{document}}"
    )
    for command in ("pdflatex -halt-on-error -no-shell-escape main", "pdftotext main.pdf"):
        subprocess.run(command.split(), cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    text = (tmp_path / "main.txt").read_text()
    assert all(f"{label}: win rates" in text for label in (*LABELS[1:4], LABELS[5]))


def test_curves(awkward):
    comparisons = [each.comparison for each in awkward[0].results if each.comparison.name == "toy"]
    comparisons = [replace(each, groups=each.groups[-len(LABELS) :]) for each in comparisons]
    with plain_style():
        figure = curves_figure(comparisons, choose_styles(comparisons))
        assert encoded(figure, "png").startswith(b"\x89PNG")  # $\broken{$ would fail as maths
    entries = {text.get_text() for text in figure.legends[0].get_texts()}
    assert {f"{label} (2 seeds)" for label in LABELS} <= entries


def test_control_characters_reach_no_terminal(tmp_path):
    write_run(tmp_path, name="a\x1b[2J\nb\ud800")
    report = report_of(tmp_path)
    assert "a?[2J b?" in as_text(report, lay_out(report, task_intervals=False))
