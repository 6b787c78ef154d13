"""Built-in models."""

from sojourn.models.finite import MDP, MRP
from sojourn.models.pomdp import POMDP


def study() -> MRP:
    """Three stages of learning a subject, discounted by 0.9.

    >>> study()
    MRP(3 states, 9 transitions, gamma=0.9)
    """
    return MRP(
        [[0.55, 0.40, 0.05], [0.15, 0.55, 0.30], [0.05, 0.10, 0.85]],
        r=[-1, 2, 5],
        gamma=0.9,
        states=["Review", "Practice", "Mastery"],
    )


def student(gamma: float = 0.9) -> MRP:
    """A student's day, after David Silver's reinforcement learning course.

    >>> student(gamma=1)
    MRP(7 states, 13 transitions, 1 terminal, gamma=1.0)
    """
    moves = {
        "Class 1": {"Class 2": 0.5, "Facebook": 0.5},
        "Class 2": {"Class 3": 0.8, "Sleep": 0.2},
        "Class 3": {"Pass": 0.6, "Pub": 0.4},
        "Pass": {"Sleep": 1},
        "Pub": {"Class 1": 0.2, "Class 2": 0.4, "Class 3": 0.4},
        "Facebook": {"Class 1": 0.1, "Facebook": 0.9},
    }
    return MRP(moves, r=[-2, -2, -2, 10, 1, -1, 0], gamma=gamma, terminal=["Sleep"])


def student_mdp(gamma: float = 1) -> MDP:
    """The student's day with decisions, from the same course.

    >>> student_mdp(gamma=0.9).actions_in("Class 3")
    ['study', 'pub']
    """
    rows = [
        ("Facebook", "facebook", "Facebook", 1, -1),
        ("Facebook", "quit", "Class 1", 1, 0),
        ("Class 1", "facebook", "Facebook", 1, -1),
        ("Class 1", "study", "Class 2", 1, -2),
        ("Class 2", "sleep", "Sleep", 1, 0),
        ("Class 2", "study", "Class 3", 1, -2),
        ("Class 3", "study", "Sleep", 1, 10),
        ("Class 3", "pub", "Class 1", 0.2, 1),
        ("Class 3", "pub", "Class 2", 0.4, 1),
        ("Class 3", "pub", "Class 3", 0.4, 1),
    ]
    return MDP.from_transitions(rows, gamma, terminal=["Sleep"])


def tiger(gamma: float = 0.95) -> POMDP:
    """A tiger is behind one of two doors, after Kaelbling, Littman and Cassandra. Listening errs 15% of the time.

    >>> tiger(gamma=0.9).observations
    ['hear-left', 'hear-right']
    """
    anew = [0.5, 0.5]
    return POMDP(
        P=[[[1, 0], anew, anew], [[0, 1], anew, anew]],
        Z=[[[0.85, 0.15], anew, anew], [[0.15, 0.85], anew, anew]],
        r=[[-1, -100, 10], [-1, 10, -100]],
        gamma=gamma,
        states=["tiger-left", "tiger-right"],
        actions=["listen", "open-left", "open-right"],
        observations=["hear-left", "hear-right"],
    )
