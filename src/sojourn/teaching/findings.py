"""What `check` finds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeVar

from sojourn.errors import SojournError
from sojourn.models.display import Shown, printable
from sojourn.models.results import LabelledVector
from sojourn.models.validation import InvalidModel

T = TypeVar("T")

_SHOWN_OF_A_KIND = 10


@dataclass(frozen=True)
class Finding:
    """One fault: a `code` for programs, a `message` for people, and a `severity`.

    An "error" makes the model or the values wrong. A "warning" is legal, but often not what was meant.
    """

    code: str
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"{self.severity} [{self.code}]: {printable(self.message)}"


class Findings(list[Finding]):
    """Collects the refusals of steps that are tried one after another."""

    def add(self, finding: Finding) -> None:
        if finding not in self:
            self.append(finding)

    def attempt(self, code: str, step: Callable[[], T]) -> T | None:
        """The result of `step`; or None, once its refusal is noted under `code`."""
        try:
            return step()
        except InvalidModel as invalid:
            for fault in invalid.faults:
                self.add(Finding(fault.code, fault.message))
            if not invalid.faults:
                self.add(Finding(code, str(invalid)))
        except (SojournError, OSError) as error:
            self.add(Finding(code, str(error)))
        except MemoryError:
            raise
        except Exception as error:  # a foreign object may raise anything, and `check` promises not to
            self.add(Finding(code, f"The input could not be read: {error}"))
        return None


@dataclass(frozen=True, eq=False, repr=False)
class Check(Shown):
    """The outcome of `check`. It is true when `ok`.

    `findings` lists the faults, and `model` is the model if it is valid. Given values, `residuals` is Tv - v per state,
    and `error` the largest distance from the true values.
    """

    findings: list[Finding] = field(default_factory=list)
    model: Any = None
    residuals: LabelledVector | None = None
    error: float | None = None

    @property
    def ok(self) -> bool:
        """Whether there is no error. There may be warnings."""
        return not any(finding.severity == "error" for finding in self.findings)

    @property
    def residual(self) -> float | None:
        """The largest of `residuals` in size."""
        return None if self.residuals is None else float(abs(self.residuals.values).max())

    def to_dict(self) -> dict[str, Any]:
        """What `sojourn check --json` prints."""
        findings = [asdict(finding) for finding in self.findings]
        return {"ok": self.ok, "findings": findings, "residual": self.residual, "error": self.error}

    def __bool__(self) -> bool:
        return self.ok

    def _headline(self) -> str:
        if not self.ok:
            errors = sum(finding.severity == "error" for finding in self.findings)
            return f"Not OK: {errors:,} error{'s' * (errors != 1)}."
        if self.error is None:
            return f"OK: {self.model!r} is valid."
        return (
            f"OK: {self.model!r} is valid, and the values are right to within {self.error:.2g}. "
            f"Their Bellman residual is {self.residual:.2g}."
        )

    def __repr__(self) -> str:
        lines, counts = [self._headline()], Counter[str]()
        for finding in self.findings:
            counts[finding.code] += 1
            if counts[finding.code] <= _SHOWN_OF_A_KIND:
                lines.append(f"  {finding}")
        for code, count in counts.items():
            if count > _SHOWN_OF_A_KIND:
                lines.append(f"  ... and {count - _SHOWN_OF_A_KIND:,} more of [{code}]")
        return "\n".join(lines)
