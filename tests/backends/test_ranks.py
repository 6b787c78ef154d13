"""Real ranks under mpiexec: the backend suite, the command, and errors that must end every rank."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from backend_suite import CASES, random_model, small_transitions
from rank_suite import RANK_CASES

import sojourn as sj
from sojourn.io.container import Container, write_arrays

TESTS = Path(__file__).parents[1]
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
ENVIRONMENT = {
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",  # there may be more ranks than cores
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
DEADLOCK = 240  # seconds, which leave time to compile on a busy machine

needs_mpi = pytest.mark.skipif(
    not (MPIEXEC and find_spec("petsc4py") and find_spec("mpi4py")), reason="needs mpiexec and the mpi extra"
)


def run(ranks, *arguments, **variables):
    """Python on so many ranks, or without mpiexec for None."""
    command = [*([MPIEXEC, "-n", str(ranks)] if ranks else []), sys.executable, *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=os.environ | ENVIRONMENT | variables, **pipes) as job:
        try:
            out, err = job.communicate(timeout=DEADLOCK)
        finally:
            job.terminate()  # unlike a kill, this lets mpiexec end its ranks
    return subprocess.CompletedProcess(
        command, job.returncode, out, re.sub("sojourn is compiling.*\n", "", err, count=1)
    )


def solve(ranks, *arguments):
    return run(ranks, "-m", "sojourn", "solve", *arguments, "--device", "mpi")


def refused(result, message):
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.count("\n") == 1 and result.stderr.startswith("Error: ") and message in result.stderr


@functools.cache
def suite(ranks):
    return run(ranks, TESTS / "rank_suite.py")


@needs_mpi
@pytest.mark.parametrize("name", CASES | RANK_CASES)
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_suite(ranks, name):
    result = suite(ranks)
    assert name in result.stdout.split(), result.stderr
    assert result.returncode or not result.stderr


@pytest.fixture
def file(tmp_path):
    rows = [(f"s{state}", action, f"s{to}", p, r) for state, action, to, p, r in small_transitions(5, n=12)[0]]
    model = sj.MDP.from_transitions(rows, 0.5, [f"s{state}" for state in range(12)], terminal=["s11"])
    sj.save(model, tmp_path / "model.sojourn")
    return tmp_path / "model.sojourn"


@needs_mpi
@pytest.mark.parametrize("ranks", [None, 3])
def test_the_command_prints_and_writes_once(file, ranks):
    output = file.with_name("values.json")
    result = solve(ranks, file, "--gamma", "0.95", "--tol", "1e-10", "--json", "-o", output)
    found, true = json.loads(result.stdout), sj.solve(sj.load(file, gamma=0.95), exact=True)
    assert (result.returncode, result.stderr, found) == (0, "", json.loads(output.read_text()))
    assert (found["states"], found["policy"]) == (list(true.states), true.policy.to_list())
    assert abs(found["values"] - true.values.astype(float)).max() <= found["error_bound"] + 1e-13 <= 1e-10


@needs_mpi
@pytest.mark.parametrize("policy", [(), ("--policy", "uniform")])
def test_the_command_over_a_horizon(file, policy):
    found, model = json.loads(solve(2, file, "--horizon", 3, "--history", "--json", *policy).stdout), sj.load(file)
    true = sj.solve_horizon(sj.induce(model, "uniform") if policy else model, 3)
    np.testing.assert_allclose(found["values_by_step"], true.values, atol=1e-12)
    if policy:
        assert found["policy"][10] == sj.evaluate(model, "uniform").policy["s10"]
    else:
        assert found["policy_by_step"] == [step.to_list() for step in true.policy]


@needs_mpi
def test_a_bad_row_in_the_last_slice(file):
    stored = Container(file)
    arrays = {name: np.array(array) for name, array in stored._arrays.items() if name != "checksums"}
    arrays["probabilities"][-2] += 0.5
    write_arrays(file.with_name("bad.sojourn"), json.loads(stored.description), arrays)
    refused(solve(3, file.with_name("bad.sojourn")), "bad.sojourn: Probabilities from state 's10'")


@needs_mpi
def test_a_missing_or_damaged_file(tmp_path):
    path = tmp_path / "model.sojourn"
    refused(solve(2, path), "model.sojourn")
    model = random_model(20, 2, 2, 0.9).model()
    sj.save(model, path)
    path.write_bytes(path.read_bytes().replace(model.r[-1].tobytes(), bytes(8)))
    refused(solve(2, path), "damaged")


@needs_mpi
def test_options_that_do_not_fit(file):
    refused(run(2, "-m", "sojourn", "solve", file), "Give --device mpi")
    refused(solve(2, file, "--average"), "--average does not apply with --device mpi")
    misspelt = solve(2, file, "--gama", 0.9)
    assert misspelt.returncode == 2 and misspelt.stderr.count("No such option") == 1


@needs_mpi
def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sj.save(random_model(20, 2, 2, 0.9).model(), "big.sojourn")
    examples = re.findall(r"```python\n(.*?)```", (TESTS.parent / "docs" / "scale.md").read_text(), re.DOTALL)
    result = run(2, "-c", "\n".join(examples))
    assert (result.returncode, result.stdout, result.stderr) == (0, "100.0 stay\n", "")
    assert sum(len(np.load(part)) for part in tmp_path.glob("values-*.npy")) == 20


PROGRAM = """
import os, sys
import numpy as np
import sojourn as sj
{start}
r = [1.0]
if rank == 1:
    {trouble}
sj.solve(sj.MDP.from_pairs(np.eye(3)[[rank]], r, [0, 1], 0.9, first_state=rank), device="mpi")
print("solved")
"""
OURS, THEIRS = "from sojourn import mpi; rank = mpi.rank()", "from mpi4py import MPI; rank = MPI.COMM_WORLD.rank"
NOT_STARTED = "rank = int(os.environ.get('PMI_RANK') or os.environ['OMPI_COMM_WORLD_RANK'])"
NO_MEMORY = "import sojourn.backends.mpi.halo as halo; halo.Halo.room = lambda self: np.empty(2**58)"


@needs_mpi
@pytest.mark.parametrize(
    ("start", "trouble", "message"),
    [
        (THEIRS, "r = [np.nan]", "The reward of state 1"),
        (THEIRS + "; rank = 1", "r = [np.nan]", "The reward of state 1"),  # on all three at once
        (NOT_STARTED, "1 / 0", "ZeroDivisionError"),
        (OURS, "sys.exit()", "Rank 1 has ended"),
        (OURS, NO_MEMORY, "Rank 1 has run out of memory"),
    ],
    ids=["bad block", "all blocks bad", "before MPI starts", "early exit", "out of memory"],
)
def test_trouble_on_one_rank_of_a_program_ends_all(tmp_path, start, trouble, message):
    (tmp_path / "program.py").write_text(PROGRAM.format(start=start, trouble=trouble))
    result = run(3, tmp_path / "program.py")
    assert result.returncode and "solved" not in result.stdout
    assert result.stderr.count(message) == 1 and result.stderr.count("Traceback") <= 1


def test_a_missing_extra_names_the_install_command():
    program = """
        import sys
        sys.modules["petsc4py"] = None
        sys.argv[1:] = "solve", "model.sojourn", "--device=mpi"
        from sojourn.cli import main
        main()
    """
    refused(run(None, "-c", textwrap.dedent(program)), "micromamba install -c conda-forge petsc4py mpi4py mpich")
