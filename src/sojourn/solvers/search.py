"""The search for optimal values. It proves nothing: each criterion's own check says how good a point is."""

from __future__ import annotations

import math
from collections.abc import Callable

from sojourn.backends.protocol import Backend, Effort, Vector

METHODS = (
    "auto", "direct", "value_iteration", "gauss_seidel", "policy_iteration", "modified_policy_iteration",
    "linear_program",
)  # fmt: skip

# (policy, a policy that terminates) -> the first, mended to terminate too
Guard = Callable[[Vector, Vector], Vector]

_POLICY_STEPS = 20  # per improvement, in modified policy iteration
_POLISHING = 6  # at most; tied actions may never settle
_PATIENCE = 4  # evaluations in a row that may bring nothing before they are made as exact as can be
_IDLE_LIMIT = 25  # and before the search gives up
_SWEEP_LIMIT = 1_000_000  # a method that only sweeps gives up when it would need more

_FRONT = 0.05  # where fewer states than this share change action and the gap stays, news is travelling slowly
_ROUGHEST = 0.1  # the share of the gap that an evaluation may leave


class Search:
    """A point `v` with its greedy `sweep`, and a way to a better point.

    With a discount, `v` matters only up to a constant, and is kept near zero where that spares rounding.
    Without one, the search starts from a policy that terminates, and `guard` keeps it so. `slack` is the absolute
    error of the backend's rewards.
    """

    def __init__(
        self, backend: Backend, method: str = "auto", v: Vector | None = None, policy: Vector | None = None,
        guard: Guard | None = None, slack: float = 0.0,
    ) -> None:  # fmt: skip
        self.backend = backend
        self.method = method
        self.evaluates = method in ("auto", "direct", "policy_iteration", "linear_program")
        self.iterations = 0
        self.too_slow = False  # whether it gave up for a reason that more precision would not cure
        self._guard, self._slack, self._proper = guard, slack, policy
        self._best = self._checkpoint = self._previous = math.inf
        self._records, self._level, self._idle = (-math.inf, -math.inf), 0.0, 0
        self._rtol, self._scale = _ROUGHEST, 0.0
        self.struggles = False
        self._held: Vector | None = None  # the policy evaluated last
        self._relaxations = self._setbacks = self._best_at = 0
        self._move_to(v)
        self._least_reward = self.sweep.low if v is None else -math.inf  # that every state can be sure of, per step

    def _move_to(self, v: Vector | None) -> None:
        backend = self.backend
        low, high = (0.0, 0.0) if v is None else backend.extremes(v)
        if v is not None and backend.gamma < 1 and max(low, -high) > high - low:
            middle = low / 2 + high / 2
            v -= middle
            low, high, self._level = low - middle, high - middle, self._level + middle
        self.sweep = sweep = backend.greedy(v)
        self.v = backend.zeros() if v is None else v
        self.extremes = low, high
        self.iterations += 1
        # |r| + gamma P|v| + |v| is at most this for a best action, and a worse one is further below than it can err.
        size = 4 * max(-low, high) + max(-sweep.low, sweep.high)
        self.noise = 1.01 * backend.roundoff * size + self._slack + (2**53 * backend.roundoff * 1e-323 if size else 0)
        if not math.isfinite(low + sweep.low) or not math.isfinite(high + sweep.high):
            self.noise = math.inf

    @property
    def gap(self) -> float:
        """How far Tv - v is from what it is at the optimum: a constant with a discount, and zero without."""
        low, high = self.sweep.low, self.sweep.high
        return high / 2 - low / 2 if self.backend.gamma < 1 else max(-low, high)

    def start_from(self, policy: Vector) -> None:
        """Move to about the value of a policy, from which sweeps can only rise."""
        r = self.backend.r[policy]
        low, high = self.backend.extremes(r)
        self._move_to(self.backend.evaluate(policy, r, 0.1 * max(-low, high)))

    def policy(self) -> Vector:
        """The greedy policy, mended to terminate."""
        return self._mended(self.sweep.policy)

    def _mended(self, policy: Vector) -> Vector:
        if self._guard is not None and policy is not self._proper:
            policy = self._proper = self._guard(policy, self._proper)
        return policy

    def advance(self, goal: float) -> bool:
        """Take one step towards a gap of `goal`; False, and no step, if none can help."""
        gap = self.gap
        if not self.noise < math.inf or gap <= 0.05 * self.noise or (goal <= self.noise and gap <= self.noise):
            return False
        goal = max(goal - self.noise, self.noise / 50)
        if self.evaluates:
            if self._stuck(gap):
                return False
            self._move_to(self._newton(gap, goal))
        elif self._crawling(gap, goal):
            return False
        else:
            self._move_to(self._sweeps())
        return True

    def polish(self) -> None:
        """Run policy iteration on to its end, which also settles states whose values are far below the bound."""
        allowed = self.gap + 2 * self.noise
        for _ in range(_POLISHING):
            before, policy = vars(self).copy(), self.policy()
            rhs = self.residual(policy, self.v)
            self._move_to(self._corrected(policy, self.v, rhs, self.noise / 100, "full"))
            if not self.gap + self.noise <= allowed:
                vars(self).update(before)
                return
            if not self.backend.total(self.sweep.policy != policy):
                return

    def _stuck(self, gap: float) -> bool:
        """Policy iteration need not shrink the gap at every step, but then it raises the values."""
        if gap < 0.7 * self._best:
            self._best, self._best_at, self._idle = gap, self.iterations, 0
            return False
        if self.iterations - self._best_at > 100 + 3 * self.backend.n_states:  # news has had time to cross every state
            return True
        self._rtol = max(self._rtol * 0.7, 1e-12)
        self._idle = 0 if self._rose() and gap > self.noise else self._idle + 1
        if self._idle > 2:
            self._rtol /= 4
        return self._idle > (_IDLE_LIMIT if gap > self.noise else 1)

    def _rose(self) -> bool:
        """Whether the values set a record, or their lower bounds, which no rough evaluation can overshoot."""
        backend, before = self.backend, self._records
        mean = backend.total(self.v) / backend.n_states
        floor = mean + self.sweep.low / (1 - backend.gamma) if backend.gamma < 1 else mean
        self._records = max(before[0], mean + self._level), max(before[1], floor)
        return self._records != before

    def _crawling(self, gap: float, goal: float) -> bool:
        """Judged whenever the count of sweeps has doubled, by the rate since the last time."""
        count = self.iterations
        if count < 64 or count & (count - 1):
            return False
        before, self._checkpoint = self._checkpoint, gap
        if gap < before / 2:
            return False
        if gap <= 4 * self.noise:
            return True
        needed = count / 2 * math.log(gap / goal) / math.log(before / gap) if gap < before else math.inf
        self.too_slow = count >= max(2**13, 4 * self.backend.n_states) and needed > _SWEEP_LIMIT
        return self.too_slow

    def _sweeps(self) -> Vector:
        backend, v = self.backend, self.sweep.values
        if self.method == "gauss_seidel":
            v = v + self._shared_change()
            backend.sweep_in_place(v)
        elif self.method == "modified_policy_iteration":
            policy = self.policy()
            r = backend.r[policy]
            for _ in range(_POLICY_STEPS):
                v = r + backend.propagate(policy, v)
        return v

    def _shared_change(self) -> float:
        """The shift that undoes the centring of `v`, for methods that are not indifferent to a constant."""
        level, self._level = self._level, 0.0
        return self.backend.gamma * level

    def _newton(self, gap: float, goal: float) -> Vector:
        """Evaluate the greedy policy, as roughly as its progress warrants."""
        backend, v = self.backend, self.v
        policy = self.policy()
        rhs = self.sweep.values - v if policy is self.sweep.policy else self.residual(policy, v)
        self.struggles |= self._idle > _PATIENCE and gap > 100 * self.noise
        if self.method != "auto" or self.struggles:
            effort: Effort = "direct" if self.method == "direct" else "careful" if self.struggles else "full"
            return self._corrected(policy, v, rhs, goal / 4, effort)
        shrink, self._previous = gap / self._previous if self._previous < math.inf else 1.0, gap
        rtol = min(self._rtol, shrink) * min(1.0, (8 / backend.choices) ** 2)  # many actions make sweeps the cost
        self._scale = self._scale or 1000 * gap  # a gap far beyond the rewards says nothing about what is negligible
        tol = rtol * min(gap, self._scale)
        tol = goal / 4 if tol < 10 * goal else tol
        before, self._held = self._held, policy
        stalled = shrink > 0.5 and before is not None and backend.relaxes
        overdue = self.iterations - self._best_at > 2  # tied actions may change for ever without bringing news
        stalled = stalled and (overdue or backend.total(policy != before) < _FRONT * backend.n_states)
        self._setbacks = self._setbacks + 1 if stalled else 0
        if not backend.relaxes or (shrink < 0.3 and self._relaxations):  # sweeps cannot add to a fast finish
            return self._corrected(policy, v, rhs, tol, "full")
        better = self._corrected(policy, v, rhs, tol, "quick") if self._setbacks < 2 else None
        return self._relaxed(policy, tol, goal) if better is None else better

    def _relaxed(self, policy: Vector, tol: float, goal: float) -> Vector:
        """Carry values a long way by sweeps in place, then evaluate what they left unsettled."""
        backend, gamma = self.backend, self.backend.gamma
        v, policy = self.sweep.values.copy(), policy.copy()
        if not self._relaxations and gamma < 1:  # from below, good news overtakes bad guesses
            v += gamma / (1 - gamma) * self.sweep.low
            if backend.extremes(v)[0] < (floor := self._least_reward / (1 - gamma)):
                v = v * (v >= floor) + floor * (v < floor)
            self._level = 0.0
        elif self._level:
            v += self._shared_change()
        self._relaxations += 1
        if backend.relax(v, policy, max(goal, self.noise / 20)):
            return v
        policy = self._mended(policy)
        rhs = self.residual(policy, v)
        low, high = backend.extremes(rhs)
        tol = max(3 * min(tol, self._rtol * max(-low, high)), goal / 2)
        return self._corrected(policy, v, rhs, tol, "full")

    def residual(self, policy: Vector, v: Vector) -> Vector:
        """What one backup under the policy adds to v, to within `noise`."""
        residual = self.backend.propagate(policy, v)
        residual += self.backend.r[policy]
        residual -= v
        return residual

    def _corrected(self, policy: Vector, v: Vector, rhs: Vector, tol: float, effort: Effort) -> Vector:
        if self._level:
            rhs = rhs - (1 - self.backend.gamma) * self._level
        x = self.backend.evaluate(policy, rhs, tol, effort=effort)
        if x is not None:
            x += v
        return x
