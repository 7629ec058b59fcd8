"""The format of each file of a run, with the upgrades that bring older ones to today's shape.

To change a format, append a function to it. An upgrade takes one version's content and returns the
next one's. It reads none of today's defaults, since those may change.
"""

from sd_cql.utils.stored import Format

START = Format("start.json")
CHECKPOINT = Format("checkpoint.json")
SUMMARY = Format("summary.json")
ROW = Format("saved row")
PLANNED_RUN = Format("sweep's job file")
