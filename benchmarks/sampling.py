"""`simulate` beside QuantEcon's, and Q-learning beside pymdptoolbox's; how often intervals cover and learning succeeds.

    python benchmarks/sampling.py [simulate] [learn] [coverage] [convergence]

Both sides are warm: models are built, kernels compiled and each library's sampling tables cached. Each time is the
best of three. `simulate` is timed until the states are in one array, which is what QuantEcon returns.
"""

import sys
import time
from collections.abc import Callable

import gymnasium
import numpy as np
import workloads

import sojourn as sj


def best_time(call: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def chain_of(workload: workloads.Workload) -> sj.MarkovChain:
    """The chain of each state's last action."""
    return sj.MarkovChain(workload.P[workload.offsets[1:] - 1])


def chains() -> dict[str, sj.MarkovChain]:
    rng = np.random.default_rng(0)
    return {
        "sticky, 2 states": sj.MarkovChain([[0.99, 0.01], [0.02, 0.98]]),
        "study, 3 states": sj.MarkovChain(sj.examples.study().P),
        "dense, 500 states": sj.MarkovChain(rng.random((500, 500)), normalize=True),
        "queue, 10,201 states": chain_of(workloads.queue(100)),
        "garnet, 100,000 states": chain_of(workloads.garnet(100_000)),
    }


def race_simulate() -> None:
    print(f"{'simulate':24}{'episodes x steps':>20}{'sojourn':>12}{'QuantEcon':>12}{'ratio':>8}")
    for name, chain in chains().items():
        peer = sj.to_quantecon(chain)
        for episodes, steps in [(1, 10_000), (1, 2_000_000), (2_000, 1_000)]:

            def ours(chain=chain, episodes=episodes, steps=steps):
                return np.asarray(sj.simulate(chain, 0, steps, episodes, seed=0))

            def theirs(peer=peer, episodes=episodes, steps=steps):
                return peer.simulate(steps + 1, init=0, num_reps=episodes, random_state=np.random.default_rng(0))

            assert ours().shape == theirs().shape
            own, other = (best_time(call) / (episodes * steps) * 1e9 for call in (ours, theirs))
            print(f"{name:24}{f'{episodes:,} x {steps:,}':>20}{own:9.1f} ns{other:9.1f} ns{other / own:8.1f}")


def race_learn() -> None:
    from mdptoolbox import example, mdp

    np.random.seed(0)  # noqa: NPY002 - pymdptoolbox draws from the global generator
    problems = {
        "forest, 3 states": example.forest(),
        "forest, 100 states": example.forest(100),
        "random, 50 x 5": example.rand(50, 5),
    }
    print(f"{'Q-learning':24}{'steps':>20}{'sojourn':>12}{'mdptoolbox':>12}{'ratio':>8}")
    for name, (P, R) in problems.items():
        model, peer = sj.MDP.from_action_matrices(P, R, 0.95), mdp.QLearning(P, R, 0.95, n_iter=10_000)
        other = best_time(peer.run) / 10_000 * 1e9
        for steps in (10_000, 1_000_000):
            own = best_time(lambda model=model, steps=steps: sj.learn(model, "q_learning", steps, seed=0)) / steps * 1e9
            print(f"{name:24}{steps:20,}{own:9.1f} ns{other:9.0f} ns{other / own:8.0f}")


def coverage() -> None:
    lake = sj.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), 0.99)
    cases = {
        "study, noisy rewards": (sj.examples.study().replace(reward_sd=1), "Review", None),
        "student, gamma 1": (sj.examples.student(1), "Class 1", None),
        "FrozenLake, uniform": (lake, 0, "uniform"),
    }
    print("Coverage of 95% intervals over 2,000 seeds, with 20, 100 and 1,000 episodes")
    for name, (model, start, policy) in cases.items():
        value, rates = sj.evaluate(model, policy)[start], []
        for episodes in (20, 100, 1000):
            runs = (sj.monte_carlo(model, start, episodes, policy, seed) for seed in range(2000))
            rates.append(np.mean([run.lower <= value <= run.upper for run in runs]))
        print(f"{name:24}", *(f"{rate:8.1%}" for rate in rates))


def convergence() -> None:
    print("Seeds on which default Q-learning finds a policy that is optimal from the start")
    for name, gamma, steps in [("FrozenLake-v1", 0.99, 200_000), ("CliffWalking-v1", 1, 50_000)]:
        env = gymnasium.make(name)
        model = sj.MDP.from_gymnasium(env, gamma)
        start = int(model.start.argmax())
        best = sj.solve(model)[start]
        for kind, source, seeds in [("model", model, 20), ("live", env, 5)]:
            policies = (sj.learn(source, "q_learning", steps, seed, gamma=gamma).policy for seed in range(seeds))
            optimal = sum(sj.evaluate(model, policy)[start] > best - 1e-6 for policy in policies)
            print(f"{name:18}{kind:6}{steps:10,} steps{optimal:4} of {seeds}")


if __name__ == "__main__":
    races = {"simulate": race_simulate, "learn": race_learn, "coverage": coverage, "convergence": convergence}
    for chosen in sys.argv[1:] or races:
        races[chosen]()
