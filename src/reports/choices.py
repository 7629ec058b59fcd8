"""The methods and task sets that a user chose for a report, in their order and by their names."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sd_cql.reports.groups import Comparison
from sd_cql.reports.results import Column, Report, Results, column_order
from sd_cql.utils.errors import InputError, suggest
from sd_cql.utils.text import choose, plain, spelling


def arranged(
    report: Report, methods: Sequence[str], task_sets: Sequence[str], renames: Sequence[str]
) -> Report:
    """Empty lists choose all. Each rename is OLD=NEW, for a task set, a method or one column."""
    columns = [column for each in report.results for column in each.columns]
    algorithms, sets = {c.algorithm for c in columns}, {e.comparison.name for e in report.results}
    methods = [choose("method", name, algorithms) for name in methods]
    aliases = {run.task_set: e.comparison.name for e in report.results for run in e.comparison.runs}
    aliases |= {name: name for name in sets}
    task_sets = list(
        dict.fromkeys(aliases[choose("task set", name, aliases)] for name in task_sets)
    )
    known = {*algorithms, *sets, *(column.group.label for column in columns if column.group)}
    names = dict(_renaming(text, known) for text in renames)
    if len({*names.values(), *(known - names.keys())}) < len(known):
        raise InputError("--rename would give two things one name; choose distinct names")

    ranks = list(methods or dict.fromkeys(c.algorithm for c in sorted(columns, key=column_order)))
    results = []
    for name in task_sets or [""]:
        for each in (e for e in report.results if name in ("", e.comparison.name)):
            chosen = [c for c in each.columns if c.algorithm in ranks]
            kept = [_renamed(column, names, ranks.index(column.algorithm)) for column in chosen]
            kept.sort(key=lambda column: column.rank)
            if groups := [column.group for column in kept if column.group]:
                title = names.get(each.comparison.name, each.comparison.name)
                results.append(Results(Comparison(title, groups), kept))
    if not results:
        raise InputError("no run has both a chosen method and a chosen task set; choose others")
    return Report(results, report.notes)


def _renaming(text: str, known: Iterable[str]) -> tuple[str, str]:
    """Both names may hold an equals sign, so the longest known one counts."""
    for old in sorted(known, key=len, reverse=True):
        if spelling(text).startswith(spelling(old) + "=") and (new := text[len(old) + 1 :].strip()):
            return old, plain(new)
    fix = suggest(text.partition("=")[0], known)
    raise InputError(f"--rename {text!r} is not OLD=NEW with a name from this report; {fix}")


def _renamed(column: Column, names: dict[str, str], rank: int) -> Column:
    algorithm, variant = names.get(column.algorithm, column.algorithm), column.variant
    if column.group and variant and column.group.label in names:
        algorithm, variant = names[column.group.label], ()
    group = column.group and replace(column.group, algorithm=algorithm, variant=variant)
    return replace(column, algorithm=algorithm, variant=variant, group=group, rank=rank)
