"""The share of episodes that time out, from play to the tables."""

import csv
import io

import numpy as np

from sd_cql.components.episodes import Outcomes
from sd_cql.reports.rendering import as_csv
from sd_cql.reports.tables import lay_out
from sd_cql.runs.summary import TaskResult
from tests.reports.samples import report_of, write_run


def test_a_win_at_the_last_step_is_no_time_out():
    outcomes = Outcomes(np.zeros(4), np.array([60, 60, 59, 20]), np.array([0, 1, 0, 1], bool))
    shares = [
        TaskResult("3m", "source", outcomes, 0, limit).metrics()["timeout_rate"]
        for limit in (60, None)
    ]
    assert shares == [0.25, None]


def test_tables_show_it_where_every_seed_has_it(tmp_path):
    def summary(*shares):
        roles = {"3m": "source", "4m": "unseen", "5m": "unseen"}
        return {
            "tasks": {
                task: {"role": role, "win_rate": 0, "timeout_rate": share}
                for (task, role), share in zip(roles.items(), shares, strict=True)
            }
        }

    write_run(tmp_path, 1, summary=summary(0, 0.5, 1))
    write_run(tmp_path, 2, summary=summary(0, 0, 0))
    write_run(tmp_path, 1, algorithm="bc_t", summary=summary(1, 1, 1))
    write_run(tmp_path, 2, algorithm="bc_t")
    report = report_of(tmp_path)
    (table,) = lay_out(report, task_intervals=False)
    assert [row.cells for row in table.blocks[-1] if row.label == "timed out"] == [["", "25.0"]]
    rows = csv.DictReader(io.StringIO(as_csv(report, [table])))
    shares = [row["timed_out"] for row in rows if row["algorithm"] == "sd_cql"]
    assert shares == ["0.0", "25.0", "50.0", "0.0", "37.5", "25.0"]
