"""`estimate` with all its intervals, beside a Polars sort, shift and count that gives the counts alone."""

from functools import partial

import numpy as np
import polars as pl

import sojourn as sj
from timing import inputs
from timing.cases import Job, Rival, case

ROWS = (500, 300_000, 3_000_000)


def counted(log):
    pairs = (
        log.lazy()
        .select("id", "time", "state")
        .sort("id", "time")
        .with_columns(next_state=pl.col("state").shift(-1))
        .filter(pl.col("id") == pl.col("id").shift(-1))
    )
    return pairs.group_by("state", "next_state").len().collect()["len"].sum()


def estimated(log):
    """Every interval is asked for; of more than 2,000 values, only the first one's."""
    fit = sj.estimate(log, gamma=0.95, dead_ends="censor")
    for limits in (fit.lower, fit.upper):
        np.asarray(limits) if len(fit) <= 2000 else limits[fit.states[0]]
    fit.rewards()
    return fit.transitions()["count"].sum() + fit.rows.into_dead_ends


def counting(read, goal=1):
    return Rival(lambda: counted(read()), name="Polars count", goal=goal, enough=0.02, check=np.testing.assert_equal)


def from_frame(make, goal, rows):
    log = make(rows)
    yield Job(lambda: estimated(log))
    yield counting(lambda: log, goal)


def shuffled(rows):
    return inputs.visits(rows).sample(fraction=1, shuffle=True, seed=0)


def exported(rows):
    """As a database gives it: by date, with text for ids."""
    day = pl.date(2020, 1, 1) + pl.duration(days="time")
    return inputs.visits(rows).sort("time", "id").with_columns(id=pl.format("customer-{}", "id"), time=day)


for name, make, goal in [
    ("in order", inputs.visits, 1),
    ("shuffled", shuffled, 1),
    ("by date, text ids", exported, 1),
    ("one long id", lambda rows: inputs.visits(rows, length=rows), 1),
    ("a state per 100 rows", lambda rows: inputs.visits(rows, states=rows // 100), 0.33),
]:
    case(f"estimate: {name}", ROWS, "rows")(partial(from_frame, make, goal))


@case("estimate: a CSV file", ROWS, "rows")
def _(rows):
    inputs.visits(rows).write_csv("visits.csv")
    yield Job(lambda: estimated("visits.csv"))
    yield counting(lambda: pl.scan_csv("visits.csv"), 0.5)


@case("estimate: a pandas frame", (500, 100_000, 1_000_000), "rows")
def _(rows):
    import pandas as pd

    log = pd.DataFrame({column.name: column.to_numpy() for column in inputs.visits(rows)})
    yield Job(lambda: estimated(log))

    def in_pandas():
        ordered = log.sort_values(["id", "time"])
        return ordered.assign(to=ordered.groupby("id")["state"].shift(-1)).groupby(["state", "to"]).size().sum()

    yield Rival(in_pandas, name="pandas count", enough=0.02, check=np.testing.assert_equal)


@case("estimate: a list of states", (500, 30_000, 300_000), "rows")
def _(rows):
    path = inputs.visits(rows)["state"].to_list()
    yield Job(lambda: sj.estimate(path).model)
    from pydtmc import MarkovChain

    states = list(dict.fromkeys(path))
    yield Rival(lambda: MarkovChain.fit_sequence("mle", states, path), name="PyDTMC")


@case("estimate: with actions", ROWS, "rows")
def _(rows):
    log = inputs.visits(rows, states=min(30, rows // 100))
    log = log.with_columns(action=np.random.default_rng(0).integers(3, size=rows))
    yield Job(lambda: estimated(log))
    yield counting(lambda: log, 0.33)


@case("estimate: printed, with diagnostics", ROWS, "rows")
def _(rows):
    log = inputs.visits(rows)
    yield Job(lambda fit: (repr(fit), list(fit.diagnostics)), lambda: sj.estimate(log, gamma=0.95))
    yield Rival(lambda: counted(log), name="Polars count", goal=0.33, enough=0.02)


@case("recency: 24 months of purchases", (500, 100_000, 1_000_000), "purchases")
def _(rows):
    rng = np.random.default_rng(0)
    days = np.datetime64("2020-01-01") + rng.integers(730, size=rows)
    purchases = pl.DataFrame({"id": rng.integers(rows // 10, size=rows), "time": days, "reward": rng.random(rows)})
    yield Job(lambda: sj.recency(purchases))
    monthly = purchases.lazy().group_by("id", pl.col("time").dt.truncate("1mo")).sum().sort("id", "time")
    yield Rival(monthly.collect, name="Polars sums by month", goal=0.33, enough=0.02)
