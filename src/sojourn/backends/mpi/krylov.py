"""Solving (I - gamma P) x = rhs for one policy with PETSc's distributed matrices, solvers and preconditioners."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sojourn.backends.mpi.world import check_index_range, petsc, world
from sojourn.backends.protocol import Effort
from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.rows import Rows

_FACTORISED_STATES = 5000  # whose LU is affordable even when it is full
_MOST_STEPS = 500  # of one Krylov solve
_RESTARTS = 8  # from the true residual
_TIGHTEST = 1e-13  # relative tolerance of one solve


def user_chose_solver() -> bool:
    """Whether PETSc's options name a solver or a preconditioner. If any rank may have options, all start PETSc."""
    if not world().largest(bool(os.environ.get("PETSC_OPTIONS")) or "petsc4py.PETSc" in sys.modules):
        return False
    return any(petsc().Options().hasName(name) for name in ("ksp_type", "pc_type"))


def _first_choice(ksp: Any) -> None:
    """BiCGStab, with an incomplete factorisation of each rank's block; or whatever the options say."""
    ksp.setType("bcgs")
    ksp.getPC().setType("bjacobi")
    ksp.setFromOptions()


def _stationary(ksp: Any) -> None:
    """The same preconditioner's own iteration cannot break down, and wins where the chain flows one way."""
    ksp.setType("richardson")
    ksp.getPC().setType("bjacobi")
    ksp.setOptionsPrefix("fallback_")
    ksp.setFromOptions()


def _multigrid(ksp: Any) -> None:
    """It reaches the slowest modes, but is dear to set up."""
    ksp.setType("lgmres")
    ksp.getPC().setType("hypre" if petsc().Sys.hasExternalPackage("hypre") else "gamg")
    ksp.setOptionsPrefix("multigrid_")
    ksp.setFromOptions()


def _factorisation(ksp: Any) -> None:
    ksp.setType("preonly")
    if world().size == 1:
        ksp.getPC().setType("lu")
    elif petsc().Sys.hasExternalPackage("mumps"):
        ksp.getPC().setType("lu")
        ksp.getPC().setFactorSolverType("mumps")
    else:
        ksp.getPC().setType("redundant")


class Krylov:
    """Keeps the latest policy's matrix and preconditioner, and begins with the solver that worked last."""

    def __init__(self, rows: Rows, gamma: float, n_states: int, roundoff: float) -> None:
        self._rows, self._gamma, self._n_states, self._roundoff = rows, gamma, n_states, roundoff
        self._iterative = [_first_choice, _stationary, _multigrid]
        self.steps = 0  # of all solves so far
        self._system: tuple[Ints, bool] | None = None
        self._matrix: Any = None
        self._solvers: dict[Callable[[Any], None], Any] = {}

    def solve(self, policy: Ints, rhs: Floats, tol: float, transpose: bool, effort: Effort) -> Floats:
        """If nothing converges, the result is the best found: at worst, one step of value iteration."""
        self._assemble(policy, transpose)
        affordable = self._n_states <= _FACTORISED_STATES
        if effort == "direct" or (effort == "careful" and affordable):
            ladder = [_factorisation, *self._iterative]
        else:
            ladder = [*self._iterative, *[_factorisation] * affordable]
        x = np.zeros(len(rhs))
        for configure in ladder:
            x, done = self._improved(configure, x, rhs, tol)
            if done:
                self._iterative.sort(key=lambda other: other is not configure)
                return x
        return x if _size(x) else rhs.copy()

    def _improved(self, configure: Callable[[Any], None], x: Floats, rhs: Floats, tol: float) -> tuple[Floats, bool]:
        """PETSc judges by a 2-norm that it only estimates, so the largest true residual is checked here."""
        residual = self._residual(x, rhs)
        left, margin = _size(residual), 0.5
        for _ in range(_RESTARTS):
            if left <= tol:
                break
            better = x + left * self._run(configure, residual / left, margin * min(tol / left, 0.2))
            its_residual = self._residual(better, rhs)
            before, after = left, _size(its_residual)
            if after < before:
                x, residual, left = better, its_residual, after
                if left <= self._roundoff * _size(x):  # as near as float64 can tell
                    return x, True
            if not (after < before / 2 or self._solvers[configure].is_converged):
                break
            margin /= 4
        return x, left <= tol

    def _run(self, configure: Callable[[Any], None], rhs: Floats, rtol: float) -> Floats:
        PETSc, x = petsc(), np.zeros(len(rhs))
        try:
            if configure not in self._solvers:
                ksp = self._solvers[configure] = PETSc.KSP().create(world().comm)
                ksp.setOperators(self._matrix)
                ksp.setTolerances(max_it=_MOST_STEPS)
                configure(ksp)
            ksp = self._solvers[configure]
            if not PETSc.Options().hasName("ksp_rtol"):
                ksp.setTolerances(rtol=max(rtol, _TIGHTEST))
            with self._vector(rhs) as b, self._vector(x) as solution:
                ksp.solve(b, solution)
            self.steps += ksp.getIterationNumber()
        except PETSc.Error as error:
            raise _refusal(error) from None
        return x

    def _residual(self, x: Floats, rhs: Floats) -> Floats:
        product = np.empty(len(x))
        with self._vector(x) as given, self._vector(product) as out:
            self._matrix.mult(given, out)
        return rhs - product

    @contextmanager
    def _vector(self, own: Floats) -> Iterator[Any]:
        """PETSc's view of an array."""
        vector = petsc().Vec().createWithArray(own, (len(own), self._n_states), comm=world().comm)
        yield vector
        vector.destroy()

    def _assemble(self, policy: Ints, transpose: bool) -> None:
        kept = self._system is not None and self._system[1] == transpose and np.array_equal(self._system[0], policy)
        if not world().largest(not kept):
            return
        self.release()
        PETSc, rows = petsc(), self._rows
        local = _system_rows(rows.take(policy.astype(np.int64)), self._gamma, self._n_states)
        check_index_range(int(world().largest(local.nnz)), "entries in one rank's rows of a policy", ", or more ranks")
        arrays = local.indptr.astype(PETSc.IntType, copy=False), local.indices.astype(PETSc.IntType, copy=False)
        sizes = rows.n_states, self._n_states
        self._matrix = PETSc.Mat().createAIJ((sizes, sizes), csr=(*arrays, local.data), comm=world().comm)
        if transpose:
            self._matrix.transpose()
        self._system = policy.copy(), transpose

    def release(self) -> None:
        """PETSc frees distributed objects only when all ranks ask together, which garbage collection cannot."""
        for held in (*self._solvers.values(), *[self._matrix] * (self._matrix is not None)):
            held.destroy()
        self._solvers, self._matrix, self._system = {}, None, None


def _system_rows(chain: Rows, gamma: float, n_states: int) -> Any:
    """A rank's rows of I - gamma P, in which no column is repeated."""
    from scipy import sparse

    n, states = chain.n_states, chain.first_state + np.arange(chain.n_states, dtype=chain.indices.dtype)
    weights = np.where(chain.indices == np.repeat(states, np.diff(chain.indptr)), 0.0, gamma * chain.p)
    moves = sparse.csr_array((weights, chain.indices.copy(), chain.indptr.copy()), shape=(n, n_states))
    moves.sum_duplicates()
    diagonal = (1 - gamma) + moves.sum(axis=1)  # summed, since 1 - p would cancel
    diagonal[diagonal == 0] = 1
    return sparse.csr_array((diagonal, states, np.arange(n + 1, dtype=states.dtype)), shape=moves.shape) - moves


def _size(own: Floats) -> float:
    return world().largest(float(abs(own).max(initial=0.0)))


def _refusal(error: Any) -> Exception:
    """A name that PETSc does not know is refused on all ranks alike. Anything else may be one rank's trouble."""
    if error.ierr == 55:  # PETSC_ERR_MEM
        return MemoryError()
    if error.ierr in (56, 86, 92):  # unsupported, an unknown type, a missing factorisation
        reason = str(error).splitlines()[-1].partition("] ")[2].rstrip(". ")
        return ModelError(f"PETSc refuses its options: {reason}. Correct PETSC_OPTIONS.")
    return error
