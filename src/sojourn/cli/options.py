"""The options that several subcommands share. They carry the library's names."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A model file, or - for standard input.")]
Gamma = Annotated[str | None, typer.Option(metavar="NUMBER", help="The discount, from 0 to 1; overrides the file's.")]
Reward = Annotated[str | None, typer.Option(metavar="NAME", help="Which reward structure or column to use.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="Which sheet of a workbook to read.")]
Terminal = Annotated[
    list[str] | None, typer.Option(metavar="STATE", help="A state, or a named set, that ends the process. Repeatable.")
]
Sense = Annotated[str | None, typer.Option(metavar="max|min", help="Maximise rewards or minimise costs.")]
Normalize = Annotated[bool, typer.Option("--normalize", help="Rescale rows that do not sum to one.")]
Tol = Annotated[float | None, typer.Option(help="The largest absolute error allowed. [default: 1e-8 of the values]")]
Device = Annotated[str, typer.Option(help="auto, numpy, cpu, gpu, or mpi (under mpiexec).")]
Seed = Annotated[int | None, typer.Option(help="Makes the run repeatable.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a .csv, .xlsx, .parquet or .json file.")
]
