"""`solve_horizon` on all ranks together."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.backends.mpi.backend import MpiBackend
from sojourn.backends.mpi.world import world
from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.finite import Model
from sojourn.models.layout import Layout
from sojourn.models.policies import Choices
from sojourn.models.rows import Rows
from sojourn.solvers.horizon import HorizonSolution, Plan, check_horizon, final_values, horizon_solution, read_final
from sojourn.solvers.induction import Induction
from sojourn.solvers.mpi import gathering
from sojourn.solvers.mpi.agreement import agree
from sojourn.solvers.mpi.share import Share, changed, require_finite, share_of
from sojourn.solvers.progress import Progress
from sojourn.solvers.schedule import Schedule, blaming


def solve_horizon_together(model: Any, steps: Any, final: Any, history: bool) -> HorizonSolution:
    ranks = world()
    with ranks.in_step():
        with ranks.together():
            schedule = Schedule(model, steps, require_finite)
        facts = {"steps": schedule.steps, "history": history, "whether the model varies": schedule.varies}
        agree({"the call": "solve_horizon", **facts, "gathering": gathering.receivers.get()})
        stages = _Stages(schedule, history)
        share = stages.share
        with ranks.together():
            check_horizon(schedule, final, history, len(gathering.gathered_states(share.naming)))
            with blaming("final"):
                last = _own_final(share, final)
            induction = _SharedInduction(stages, last, history, "mpi")
        with Progress(silent=ranks.rank > 0) as progress:
            layouts, bound = induction.run(progress)
        induction.close()
        decides = any(layout.actions is not None for layout in layouts)
        plan = stages.plan(layouts, induction.pairs) if decides else None
        values = gathering.gathered(induction.values)
    return horizon_solution(share.model, schedule.steps, values, gathering.gathered_states(share.naming), plan, bound)


def induce_together(model: Model, policy: Any) -> tuple[Model, Choices, Layout]:
    """This rank's block of the process that a policy induces, and the policy as it is gathered."""
    with world().in_step():
        share = share_of(model)
        with world().together():
            choices = share.choices(policy)
            rows = choices.chain(share.own.rows)
        layout = Layout(model.states, rows.offsets, first_state=rows.first_state)
        return changed(model, rows=rows, layout=layout), *gathering.gathered_choices(share.naming, choices)


def _own_final(share: Share, final: Any) -> Floats:
    if share.whole:
        return read_final(share.model, final)[share.states.start : share.states.stop]
    final = final_values(final)
    return read_final(share.own, share.restricted(final)) if share.states else np.empty(0)


class _Stages:
    """A schedule of this rank's own part of each model."""

    def __init__(self, schedule: Schedule, history: bool) -> None:
        self._history = history
        self._schedule, self.steps, self.varies = schedule, schedule.steps, schedule.varies
        self.share = share_of(schedule.first)
        self.first = self.share.own
        self._latest = schedule.first, self.share
        self._namings = {self.first.layout: self.share.naming}

    def at(self, step: int) -> Model:
        if not self.varies:
            return self.first
        with world().together():
            model = self._schedule.at(step)
        if world().largest(model is not self._latest[0]):
            with blaming(f"At step {step}"):
                share = share_of(model, like=self.share)
                with world().together():
                    if share.states != self.share.states:
                        raise ModelError(f"rank {world().rank} has another block than at step 0. Keep the same states.")
            self._latest = model, share
            if not self._history:
                self._namings.clear()  # only step 0 is kept, and it comes last
            self._namings[share.own.layout] = share.naming
        return self._latest[1].own

    def plan(self, layouts: list[Layout], pairs: Ints) -> Plan:
        """From the layouts and pairs of this rank's own states."""
        offsets = np.arange(len(gathering.gathered_states(self.share.naming)) + 1)
        chosen, named = np.empty((len(pairs), len(offsets) - 1), dtype=np.int64), []
        for step, own in enumerate(pairs):
            naming = self._namings[layouts[step % len(layouts)]]
            chosen[step] = gathering.gathered_pairs(naming, own)
            named.append(gathering.gathered_layout(naming, own, offsets, chosen[step]))
        return Plan(named, chosen)


class _SharedInduction(Induction):
    _backend: MpiBackend | None

    def _largest(self, own: float) -> float:
        return world().largest(own)

    def _open_backend(self, rows: Rows, gamma: float) -> MpiBackend:
        self.close()
        return MpiBackend(rows, gamma)

    def close(self) -> None:
        if self._backend is not None:
            self._backend.close()
