"""The formats of a run's files, with the upgrades that bring older ones to today's shape.

To change a format, append a function to its `Format`. An upgrade takes one version's content and
returns the next one's. It reads none of today's defaults, since those may change.
"""
