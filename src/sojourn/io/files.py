"""`load` and `save`: the format follows from the extension."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sojourn.errors import ModelError
from sojourn.io.losses import without
from sojourn.io.settings import given_gamma, refuse_sheet
from sojourn.io.text import PathLike, decode, existing, file_name, read_bytes, require_path
from sojourn.models.finite import Model
from sojourn.models.validation import InvalidModel

# Each module has `write(model, path)` and, unless it only draws,
# `read(path, *, gamma, reward, terminal, sense, normalize)`.
FORMATS = {
    ".yaml": "documents", ".yml": "documents", ".json": "documents",
    ".csv": "model_tables", ".tsv": "model_tables", ".xlsx": "model_tables", ".parquet": "model_tables",
    ".sojourn": "binary", ".drn": "drn", ".tra": "prism", ".pomdp": "pomdp",
    ".mmd": "diagrams", ".dot": "diagrams", ".gv": "diagrams",
}  # fmt: skip

# How content without a name shows its format. Other text is a table.
_SIGNATURES = {".xlsx": rb"PK\x03\x04", ".parquet": rb"PAR1", ".sojourn": rb'(?s).{4}\0{4}\{"'}
_OPENINGS = {
    ".json": r'\A\s*\{\s*"',
    ".drn": r"^@type:",
    ".pomdp": r"^[ \t]*observations[ \t]*:",
    ".yaml": r"""^[ \t{]*["']?(transitions|gamma|rewards|terminal|states)["']?[ \t]*:|\A\s*\{""",
}


def load(
    path: PathLike,
    gamma: Any = None,
    reward: str | int | None = None,
    terminal: Any = None,
    sense: str | None = None,
    normalize: bool = False,
    *,
    sheet: str | None = None,
) -> Any:
    """Read a model. The extension of `path` gives the format; `-` is standard input, whose content does.

    `gamma` and `sense` override the file's, and the `terminal` states or sets join its own. `reward` picks a reward
    structure or column. `normalize` rescales rows of counts, percentages or rounded numbers. `sheet` picks one of
    a workbook's sheets.

    Returns an `MDP` if the file has actions, an `MRP` if it has only rewards, a `MarkovChain` if it has neither, and
    a `POMDP` if it has observations. A mistake in it is a `ModelError` that gives the line.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "weather.csv").write_text(",dry,wet,reward\\ndry,75%,25%,2\\nwet,1/2,1/2,0\\n")
    ...     weather = load(Path(folder, "weather.csv"), gamma=0.9)
    >>> weather.states, weather.r.tolist()
    (['dry', 'wet'], [2.0, 0.0])
    """
    require_path(path, "load(path)")
    options = {"gamma": given_gamma(gamma), "reward": reward, "terminal": terminal, "sense": sense}
    if os.fspath(path) != "-" and (existing(path).is_file() or Path(path).suffix):
        return _read(Path(path).expanduser(), file_name(path), sheet, normalize=normalize, **options)
    import tempfile

    data = read_bytes(path)
    if not data.strip():
        raise ModelError(f"Nothing came from {file_name(path)}. Give a model file, or pipe one in.")
    with tempfile.TemporaryDirectory(prefix="sojourn", ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "model" + _extension_of(data, file_name(path)))
        copy.write_bytes(data)
        return _read(copy, file_name(path), sheet, normalize=normalize, **options)


def save(model: Any, path: PathLike, drop: str | Collection[str] = ()) -> None:
    """Write a `model` to `path`, in the format of its extension. A failure leaves the old file as it was.

    `load` gives the same model back. Where the format cannot hold some part of it, saving is refused, and the message
    says what to `drop`: `"gamma"`, `"sense"`, `"terminal"`, `"start"`, `"sets"`, `"reward_sd"`, `"outcome_rewards"`,
    `"fractions"` or `"labels"`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(sj.examples.study(), Path(folder, "study.xlsx"))
    ...     load(Path(folder, "study.xlsx")).states
    ['Review', 'Practice', 'Mastery']
    """
    require_path(path, "save(model, path)")
    form = _format(path, "write")
    if not isinstance(model, Model):
        kind = type(model).__name__
        if kind != "POMDP":
            raise ModelError(f"Cannot save a {kind}. Give a MarkovChain, MRP, MDP or POMDP.")
        if form not in ("pomdp", "diagrams"):
            raise ModelError(f"A {Path(path).suffix} file would lose the POMDP's observations. Save it as .pomdp.")
        if drop:
            raise ModelError("Nothing can be dropped from a POMDP. Leave drop out.")
    elif model.rows.n_states != model.n_states:
        raise ModelError("The model is one block of a larger one's states. Save the whole model.")
    elif drop:
        model = without(model, drop)
    try:
        importlib.import_module(f"sojourn.io.{form}").write(model, Path(path).expanduser())
    except UnicodeEncodeError as error:
        raise ModelError(f"Cannot write {path}: a label is not valid Unicode ({error.reason}). Rename it.") from None


def _format(path: PathLike, verb: str) -> str:
    known = [suffix for suffix, name in FORMATS.items() if verb == "write" or name != "diagrams"]
    suffix = Path(path).suffix.lower()
    if verb == "read" and suffix in (".txt", ".xlsm"):  # Excel's "Unicode Text", and a workbook with macros
        suffix = ".csv"
    if suffix not in known:
        raise ModelError(f"Cannot {verb} {path} as a model. Its name must end in one of {', '.join(known)}.")
    return FORMATS[suffix]


def _extension_of(data: bytes, name: str) -> str:
    for suffix, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return suffix
    text = decode(data, name)
    return next((suffix for suffix, opening in _OPENINGS.items() if re.search(opening, text, re.MULTILINE)), ".csv")


def _read(path: Path, name: str, sheet: str | None, **options: Any) -> Any:
    """Every refusal names the file as the user knows it."""
    try:
        form = _format(path, "read")
        if form == "model_tables":
            options["sheet"] = sheet
        else:
            refuse_sheet(sheet, name)
        return importlib.import_module(f"sojourn.io.{form}").read(path, **options)
    except ModelError as error:
        message = str(error).replace(str(path), name)
        if name not in message and not (path.suffix == ".tra" and path.stem in message):
            message = f"{name}: {message}"
        if isinstance(error, InvalidModel):
            raise InvalidModel(message, error.faults) from None
        error.args = (message,)
        raise
