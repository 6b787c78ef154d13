"""Each format's `save` and `load`, beside the plainest writer or reader of the same content."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import yaml

import sojourn as sj
from timing import inputs
from timing.areas.hitting import PUBLISHED
from timing.cases import Job, Rival, case, close
from timing.inputs import FEWER_STATES, STATES

TEXT_STATES = (9, 300, 3000)
QUICK = 0.01  # seconds within which a file is read or written fast enough


def read_sheet(path):
    import openpyxl

    return list(openpyxl.load_workbook(path, read_only=True).active.values)


def write_sheet(rows, path):
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(path)


def write_yaml(tree, path):
    path.write_text(yaml.dump(tree, Dumper=yaml.CSafeDumper))


# The library, and how it reads and writes a file's content.
CSV = "Polars", pl.read_csv, pl.DataFrame.write_csv
TSV = "Polars", partial(pl.read_csv, separator="\t"), partial(pl.DataFrame.write_csv, separator="\t")
PARQUET = "Polars", pl.read_parquet, pl.DataFrame.write_parquet
XLSX = "openpyxl", read_sheet, write_sheet
JSON = "`json`", lambda path: json.loads(path.read_bytes()), lambda tree, path: path.write_text(json.dumps(tree))
YAML = "LibYAML", lambda path: yaml.load(path.read_bytes(), yaml.CSafeLoader), write_yaml
BYTES = "the bytes alone", Path.read_bytes, lambda data, path: path.write_bytes(data)
AS_CSV = "Polars on the model's CSV", pl.read_csv, pl.DataFrame.write_csv

FORMATS = [  # extension, whether states have names, sizes, baseline, goal
    (".yaml", True, TEXT_STATES, YAML, 0.5),
    (".json", True, FEWER_STATES, JSON, 0.2),
    (".csv", False, STATES, CSV, 0.33),
    (".csv", True, STATES, CSV, 0.25),
    (".tsv", True, FEWER_STATES, TSV, 0.25),
    (".xlsx", True, (9, 100, 1000), XLSX, 0.5),
    (".parquet", True, STATES, PARQUET, 0.2),
    (".sojourn", False, STATES, BYTES, 0.33),
    (".sojourn", True, STATES, BYTES, 0.2),
    (".drn", False, STATES, AS_CSV, 0.2),
    (".tra", False, STATES, AS_CSV, 0.2),
    (".pomdp", False, FEWER_STATES, AS_CSV, 0.05),
]


def saving(suffix, named, baseline, goal, n):
    w, (name, read, write) = inputs.referrals(n), baseline
    path = inputs.model_path(n, suffix, named)
    yield Job(lambda model: sj.save(model, path), lambda: inputs.storable(w, suffix, named))
    content = read(inputs.model_file(n, ".csv", named) if baseline is AS_CSV else path)
    yield Rival(lambda: write(content, Path("baseline" + suffix)), name=name, goal=goal, enough=QUICK)


def loading(suffix, named, baseline, goal, n):
    path, (name, read, _) = inputs.model_file(n, suffix, named), baseline
    yield Job(lambda: sj.load(path))
    source, w = inputs.model_file(n, ".csv", named) if baseline is AS_CSV else path, inputs.referrals(n)
    same = lambda model, _: close(np.sort(model.P.data), np.sort(w.P.data), 1e-12)  # noqa: E731
    yield Rival(lambda: read(source), name=name, goal=goal, enough=QUICK, check=same)


for suffix, named, sizes, baseline, goal in FORMATS:
    for verb, jobs in [("save", saving), ("load", loading)]:
        title = f"{verb} {suffix}: {'named' if named else 'numbered'}"
        case(title, sizes)(partial(jobs, suffix, named, baseline, goal))


@case("load .csv: named, rows shuffled", STATES)
def _(n):
    pl.read_csv(inputs.model_file(n, ".csv")).sample(fraction=1, shuffle=True, seed=0).write_csv("shuffled.csv")
    yield Job(lambda: sj.load("shuffled.csv"))
    yield Rival(lambda: pl.read_csv("shuffled.csv"), name="Polars", goal=0.1, enough=QUICK)


@case("load .csv: a square matrix", inputs.DENSE_STATES)
def _(n):
    states = inputs.names(n)
    pl.DataFrame(inputs.dense(n), states).insert_column(0, pl.Series("state", states)).write_csv("square.csv")
    yield Job(lambda: sj.load("square.csv"))
    yield Rival(lambda: pl.read_csv("square.csv"), name="Polars", goal=0.25, enough=QUICK)


@case("load_table: a log in CSV", (500, 100_000, 1_000_000), "rows")
def _(rows):
    inputs.visits(rows).write_csv("table.csv")
    yield Job(lambda: sj.load_table("table.csv"))
    same = lambda ours, theirs: close(ours["reward"], theirs["reward"])  # noqa: E731
    yield Rival(lambda: pl.read_csv("table.csv"), name="Polars", goal=0.33, enough=QUICK, check=same)


def beside_storm(paths):
    yield Job(lambda: [sj.load(path).n_states for path in paths])
    import stormpy

    yield Rival(lambda: [stormpy.build_model_from_drn(path).nr_states for path in paths], name="Storm", check=close)


@case("load .drn: beside Storm", FEWER_STATES)
def _(n):
    yield from beside_storm([inputs.model_file(n, ".drn", named=False)])


if published := sorted(PUBLISHED.glob("*.drn")):

    @case("load .drn: published", (len(published),), "files")
    def _(_):
        yield from beside_storm(published)


def drawing(suffix, n):
    w = inputs.referrals(n)
    yield Job(lambda model: sj.save(model, "diagram" + suffix), lambda: inputs.named_mdp(w))
    yield Rival(
        lambda model: sj.save(model, "baseline.json"), lambda: inputs.named_mdp(w), name="`save` as JSON", goal=0.33
    )


case("save .dot", (9, 500, 5000))(partial(drawing, ".dot"))
case("save .mmd", (9, 30))(partial(drawing, ".mmd"))
