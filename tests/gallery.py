"""One of every model and result that can be plotted."""

from functools import cache

import numpy as np

import sojourn as sj

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def gridworld(height=3, width=4, walls=((1, 1),), label=lambda row, column: (row, column)):
    """Each step costs 1 until the top right corner."""
    cells = [(row, column) for row in range(height) for column in range(width) if (row, column) not in walls]
    goal, rows = (0, width - 1), []
    for cell in cells:
        for action, (down, across) in MOVES.items():
            target = cell[0] + down, cell[1] + across
            if cell != goal:
                rows.append((label(*cell), action, label(*(target if target in cells else cell)), 1, -1))
    return sj.MDP.from_transitions(rows, 1, terminal=[label(*goal)])


def random_mdp(n, actions=3, successors=4, seed=0):
    from scipy import sparse

    rng = np.random.default_rng(seed)
    entries = n * actions * successors
    parts = rng.dirichlet(np.ones(successors), n * actions).ravel(), rng.integers(n, size=entries)
    P = sparse.csr_array((*parts, np.arange(0, entries + 1, successors)), shape=(n * actions, n))
    r = rng.normal(size=n * actions)
    return sj.MRP(P, r, 0.9) if actions == 1 else sj.MDP.from_pairs(P, r, np.arange(n + 1) * actions, 0.9)


def endless():
    """Values inf, -inf, 2 and 0."""
    moves = {"up": {"up": 1}, "down": {"down": 1}, "fair": {"end": 1}}
    return sj.MRP(moves, {"up": 1, "down": -1, "fair": 2}, 1, terminal=["end"])


def cart():
    def step(x, a):
        return np.array([x[0] + 0.3 * x[1], x[1] + 0.3 * a]), -(x[0] ** 2) - 0.1 * a**2

    return sj.discretize(step, [np.linspace(-2, 2, 15), np.linspace(-1, 1, 11)], np.linspace(-1, 1, 11), 0.9)


def queue():
    def step(n, a):
        return [(n + 1, 0.3, -min(n, 20) - a), (max(n - 1, 0), 0.2 + 0.2 * a, -min(n, 20) - a), (n, 0.5 - 0.2 * a, -a)]

    return sj.MDP.from_function(0, lambda n: [0, 1], step, 0.9, reward_range=(-21, 0))


def treatments():
    """Costs 100, 300, 400 and 500 for effects 1, 3, 2 and 4: "dear" is dominated."""
    chain = sj.MarkovChain([[1]])
    offers = {"none": (100, 1), "<b>drug</b>": (300, 3), "dear": (400, 2), "surgery": (500, 4)}
    runs = {name: sj.cohort(chain, 0, 1, {"cost": [cost], "years": [years]}) for name, (cost, years) in offers.items()}
    return sj.cost_effectiveness(runs)


@cache
def gallery():
    study, student, mdp, tiger = (
        sj.examples.study(),
        sj.examples.student(),
        sj.examples.student_mdp(),
        sj.examples.tiger(),
    )
    lqr = sj.LQR([[1, 0.3], [0, 1]], [0, 0.3], Q=[1, 0.1], R=0.5)
    line = sj.discretize(lambda x, a: (x + a, -(x**2) - a**2), np.linspace(-2, 2, 41), np.linspace(-1, 1, 11), 0.9)
    fits = [sj.estimate(sj.simulate(study, "Review", n, seed=0).to_polars(), gamma=0.9) for n in (100, 1000, 5000)]
    runs = [sj.learn(mdp, method, 2000, seed=0) for method in ("sarsa", "q_learning")]
    plans, large = sj.solve(tiger), random_mdp(2500)
    return {
        "chain": sj.MarkovChain([[0.9, 0.1], [0.5, 0.5]], states=["dry", "wet"]),
        "student": student,
        "solution": sj.solve(mdp),
        "exact": sj.solve(study, exact=True),
        "random policy": sj.evaluate(mdp, "uniform"),
        "iterate": next(sj.iterate(study)),
        "iterates": list(sj.iterate(study, steps=60)),
        "endless": sj.solve(endless()),
        "endless sweep": sj.sweep(endless(), [0, 0.5, 0.9, 1]),
        "endless occupancy": sj.occupancy(endless()),
        "grid": sj.solve(gridworld()),
        "cart": sj.solve(cart()),
        "line": sj.solve(line),
        "large": large,
        "large solution": sj.solve(large),
        "infinite": queue(),
        "policy": sj.solve(mdp).policy,
        "comparison": sj.compare(mdp, sj.solve(mdp).policy, "uniform"),
        "average": sj.solve_average(study),
        "horizon": sj.solve_horizon(mdp, 6),
        "cohort": sj.cohort(student, {"Class 1": 1000}, 25),
        "treatments": treatments(),
        "structure": sj.structure(student),
        "spectrum": sj.spectrum(student, 5),
        "absorption": sj.absorption(student),
        "hitting": sj.hitting(student, "Pass"),
        "variance": sj.return_variance(study),
        "check": sj.check(study, values=[20, 30, 40]),
        "sample": sj.monte_carlo(study, "Review", 300, seed=0),
        "episodes": sj.simulate(student, "Class 1", episodes=5, seed=0),
        "episode": sj.simulate(student, "Class 1", seed=1)[0],
        "estimate": fits[1],
        "estimates": fits,
        "learned": runs[1],
        "history": runs[1].history,
        "runs": runs,
        "before and after": {"before": sj.solve(study), "after": sj.solve(study.replace(absorbing=["Mastery"]))},
        "tiger": tiger,
        "plans": plans,
        "plans to a horizon": sj.solve_horizon(tiger, 3),
        "beliefs": sj.simulate(tiger, steps=20, policy=plans, seed=0),
        "belief": sj.update_belief(tiger, [0.5, 0.5], "listen", "hear-left"),
        "lqr": lqr,
        "lqr to a horizon": sj.solve_horizon(lqr, 20),
        "trajectories": sj.simulate(lqr.replace(noise=0.01), [1, 0], 30, 40, sj.solve(lqr), seed=0),
    }
