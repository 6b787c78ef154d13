"""Labels that are probably one label typed in several ways, such as 'active', 'ACTIVE' and 'active '."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.estimation.coding import Coded, Place
from sojourn.estimation.findings import Finding, counted
from sojourn.estimation.tables import Table
from sojourn.io.spelling import bare_labels, look_alike
from sojourn.models.labels import Labels, listing

_SYMBOL = 2  # letters: in labels this short, such as the genotypes AA, Aa and aa, case often has a meaning
_NO_VALUE = {"NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>"}


def _alike(labels: Sequence[Any]) -> list[list[int]]:
    """The positions of each group of labels that may be one, typed in several ways."""
    if not any(isinstance(label, str) for label in labels):
        return []
    typed = [at for at, label in enumerate(labels) if isinstance(label, str | numbers.Real)]
    return [[typed[at] for at in group] for group in look_alike([labels[at] for at in typed])]


def label_findings(labels: Labels, noun: str) -> Iterator[Finding]:
    """What may be a slip among the labels of a fitted model."""
    if labels.default:
        return
    if alike := [position for group in _alike(list(labels)) for position in group]:
        message = f"These labels look alike, but are counted as different {noun}s"
        yield Finding.about(f"similar_{noun}s", message, labels, np.array(alike))
    if empty := [at for at, label in enumerate(labels) if isinstance(label, str) and label in _NO_VALUE]:
        message = f"These labels are counted as ordinary {noun}s. If they mean that it is unknown, empty their cells"
        yield Finding.about(f"null_like_{noun}", message, labels, np.array(empty))


@dataclass(frozen=True, eq=False)
class Speller:
    """Refuses the labels of a log that look alike, or reads each as the commonest if told to `merge`."""

    merge: bool
    place: Place
    findings: list[Finding] = field(default_factory=list)

    def table(self, table: Table, with_states: bool) -> Table:
        if with_states:
            columns = [table.state] + (
                [] if table.next_state is None else [Coded(table.state.labels, table.next_state)]
            )
            state, *following = self._columns(columns, "state")
            table = replace(table, state=state, next_state=following[0].codes if following else None)
        if table.action is not None:
            table = replace(table, action=self._columns([table.action], "action")[0])
        if table.id is not None and table.id_labels:
            ids = self._columns([Coded(table.id_labels, table.id)], "id")[0].codes
            for row in np.flatnonzero(ids < 0)[:1]:
                raise ModelError(f"The id is missing in {self.place(int(row))}. Fill it in, or leave the row out.")
            table = replace(table, id=ids)
        return replace(table, findings=(*table.findings, *self.findings))

    def _columns(self, columns: list[Coded], noun: str) -> list[Coded]:
        """Columns that share their labels. Blank text becomes null, as it is in a file."""
        labels = columns[0].labels
        blank = [at for at, label in enumerate(labels) if isinstance(label, str) and not label.strip()]
        if noun == "state" and all(isinstance(label, str) and len(label) == 1 for label in labels):
            blank = []  # the letters of a text
        groups = [group for group in _alike(labels) if group[0] not in blank]
        if not groups and not blank:
            return columns
        uses: Any = sum(
            np.bincount(column.codes.astype(np.intp) + 1, minlength=len(labels) + 1)[1:] for column in columns
        )
        meant, doubtful = np.arange(len(labels)), []
        meant[blank] = -1
        for group in groups:
            usual, *others = sorted(group, key=lambda at: -uses[at])
            spellings = bare_labels([labels[at] for at in (usual, *others)])
            if self.merge:
                meant[others] = usual
            elif len(set(spellings)) < len(group) or (noun != "id" and len(spellings[0]) > _SYMBOL):
                raise self._refusal(columns, noun, others[-1], usual, uses)
            doubtful += others if self.merge else group
        names = listing([labels[at] for at in doubtful[:6]], len(doubtful))
        if doubtful and self.merge:
            self.findings.append(
                Finding("spellings_merged", f"These {noun}s were read as a commoner spelling: {names}.")
            )
        elif doubtful and noun == "id":
            message = f"These ids differ only in case, and are counted as different ids: {names}."
            self.findings.append(Finding("similar_ids", message))
        kept = meant == np.arange(len(labels))
        position = np.append(np.cumsum(kept) - 1, -1)[meant]
        remaining = [label for label, keep in zip(labels, kept, strict=True) if keep]
        return [Coded(remaining, column.lookup(position), column.ordered) for column in columns]

    def _refusal(self, columns: list[Coded], noun: str, odd: int, usual: int, uses: Any) -> ModelError:
        labels = columns[0].labels
        row = next(column.first_row(odd) for column in columns if (column.codes == odd).any())
        return ModelError(
            f"The {noun} {labels[odd]!r} ({counted(int(uses[odd]), 'time')}, first in {self.place(row)}) looks like "
            f"another spelling of {labels[usual]!r} ({counted(int(uses[usual]), 'time')}). Give spellings='merge' to "
            "read such labels as the commonest, or spellings='keep' if they really differ."
        )
