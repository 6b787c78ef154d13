"""How often the intervals of `monte_carlo` cover, and how often Q-learning finds an optimal policy.

python benchmarks/sampling.py [coverage] [convergence]
"""

import sys

import gymnasium
import numpy as np

import sojourn as sj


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
    studies = {"coverage": coverage, "convergence": convergence}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
