"""Subcommands and first calls, each in a new interpreter."""

import json
import tempfile
from functools import partial

import sojourn as sj
from timing import inputs
from timing.cases import Job, Rival, case, close
from timing.inputs import STATES
from timing.measure import python

STUDY_WITH_QUANTECON = """
import numpy as np
from quantecon.markov import DiscreteDP
P = np.array([[0.55, 0.40, 0.05], [0.15, 0.55, 0.30], [0.05, 0.10, 0.85]])
print(DiscreteDP(np.array([[-1.0], [2.0], [5.0]]), P[:, None, :], 0.9).solve().v.tolist())
"""
TABLE_WITH_QUANTECON = """
import sys
import numpy as np, polars as pl
from quantecon.markov import DiscreteDP
from scipy import sparse
table = pl.read_csv(sys.argv[1], comment_prefix="#")
pair = (3 * table["state"] + table["action"]).to_numpy()
P = sparse.csr_matrix((table["probability"].to_numpy(), (pair, table["next_state"].to_numpy())))
r = np.zeros(P.shape[0])
r[pair] = table["reward"].to_numpy()
v = DiscreteDP(r, P, 0.97, *np.divmod(np.arange(len(r)), 3)).solve("mpi", epsilon=1e-6).v
pl.DataFrame({"value": v}).write_csv(sys.argv[2])
"""
COUNT_WITH_POLARS = """
import sys
import polars as pl
log = pl.scan_csv(sys.argv[1]).sort("id", "time").with_columns(next_state=pl.col("state").shift(-1))
print(log.filter(pl.col("id") == pl.col("id").shift(-1)).group_by("state", "next_state").len().collect())
"""


def command(*arguments):
    return Job(partial(python, "-m", "sojourn", *arguments))


def script(name, goal, *arguments, check=None):
    return Rival(partial(python, "-c", *arguments), name=name, goal=goal, check=check)


def importing_numpy():
    return script("`import numpy`", 0.33, "import numpy")


@case("sojourn --help", (1,), "call")
def _(_):
    yield command("--help")
    yield Rival(partial(python, "-c", "pass"), name="bare Python", enough=0.1)


@case("sojourn example: study", (3,))
def _(_):
    yield command("example", "study")
    yield importing_numpy()


@case("sojourn solve: study.yaml", (3,))
def _(_):
    sj.save(sj.examples.study(), "study.yaml")
    yield command("solve", "study.yaml", "--json")
    same = lambda ours, theirs: close(json.loads(ours.output)["values"], json.loads(theirs.output))  # noqa: E731
    yield script("a QuantEcon script", 3, STUDY_WITH_QUANTECON, check=same)


@case("sojourn solve: CSV to CSV", STATES)
def _(n):
    import polars as pl

    path = inputs.model_file(n, ".csv", named=False)
    yield command("solve", path, "--gamma", 0.97, "-o", "ours.csv")
    same = lambda *_: close(*(pl.read_csv(name)["value"] for name in ("ours.csv", "theirs.csv")))  # noqa: E731
    yield script("a Polars and QuantEcon script", 1, TABLE_WITH_QUANTECON, path, "theirs.csv", check=same)


def on_a_model(subcommand, options, goal, n):
    """A small model comes as YAML, and a larger one in sojourn's own format."""
    path = inputs.model_file(n, ".yaml" if n < 100 else ".sojourn")
    yield command(subcommand, path, *options)
    if n < 100:
        yield script("`import numpy`", 0.33 * goal, "import numpy")
    else:
        yield script("a script that loads and solves", goal, f"import sojourn as sj; sj.solve(sj.load('{path}'))")


for name, options, goal in [
    ("solve: printed", [], 0.67),
    ("check", [], 0.67),
    ("simulate: 10,000 steps", ["--start", "site_0", "--steps", 10_000, "--policy", "uniform", "-o", "log.csv"], 0.5),
    ("learn: 100,000 steps", ["--seed", 0, "-o", "policy.csv"], 0.33),
    ("convert: to Parquet", ["converted.parquet"], 0.5),
    ("report", ["-o", "report.html"], 0.2),
]:
    case(f"sojourn {name}", STATES)(partial(on_a_model, name.partition(":")[0], options, goal))
case("sojourn solve: --average", STATES[:2])(partial(on_a_model, "solve", ["--average", "--json"], 0.5))
case("sojourn solve: --horizon", STATES[:2])(partial(on_a_model, "solve", ["--horizon", 20, "--json"], 0.5))


@case("sojourn estimate", (500, 300_000, 3_000_000), "rows")
def _(rows):
    inputs.visits(rows).write_csv("visits.csv")
    yield command("estimate", "visits.csv", "--gamma", 0.95)
    yield script("a Polars script that counts", 0.33, COUNT_WITH_POLARS, "visits.csv")


@case("sojourn solve: battery, with nothing compiled yet", (None, None, STATES[2]))
def _(n):
    sj.save(inputs.mdp(inputs.battery(n)), "battery.sojourn")
    solve = command("solve", "battery.sojourn", "-o", "values.parquet").call
    solve()  # fills the usual cache
    yield Job(lambda cache: solve(NUMBA_CACHE_DIR=cache), partial(tempfile.mkdtemp, dir="."))
    yield Rival(solve, name="the same, compiled; 10 s will do", enough=10)
