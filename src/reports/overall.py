"""Each method's summary over task sets (Agarwal et al., 2021)."""

from collections.abc import Sequence
from typing import NamedTuple

from sd_cql.reports.estimates import Estimate, Strata, interquartile_mean, mean_over_sets
from sd_cql.reports.results import Column, Results


class Overall(NamedTuple):
    column: Column
    strata: Strata
    mean: Estimate
    interquartile_mean: Estimate


def summaries(alike: Sequence[Results]) -> list[Overall]:
    """Of the measured methods that ran on every one of these task sets."""
    bounds, found = alike[0].comparison.metric.bounds, []
    by_heading = [{c.heading: c for c in each.columns if c.group} for each in alike]
    for heading, column in by_heading[0].items():
        if all(heading in each for each in by_heading):
            strata = [each[heading].overall_by_seed for each in by_heading]
            figures = mean_over_sets(strata, bounds), interquartile_mean(strata, bounds)
            found.append(Overall(column, strata, *figures))
    return found
