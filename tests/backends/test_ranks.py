"""Real ranks under mpiexec: the backend suite, the command, and errors that must end every rank."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from backend_suite import CASES, random_model
from rank_suite import RANK_CASES, labelled_model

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
HAS_MPI = bool(MPIEXEC and find_spec("petsc4py") and find_spec("mpi4py"))

needs_mpi = pytest.mark.skipif(not HAS_MPI, reason="needs mpiexec and the mpi extra")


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


@pytest.fixture(scope="module", autouse=True)
def suites(request):
    """The selected suites, one after another. The first compiles on one core, so the tests of errors run beside it."""
    tests = [item for item in request.session.items if getattr(item, "function", None) is test_suite]
    with ThreadPoolExecutor(1) as pool:
        sizes = sorted({test.callspec.params["ranks"] for test in tests}) if HAS_MPI else []
        yield {ranks: pool.submit(run, ranks, TESTS / "rank_suite.py") for ranks in sizes}
        pool.shutdown(cancel_futures=True)


@pytest.fixture
def file(tmp_path):
    sj.save(labelled_model(), tmp_path / "model.sojourn")
    return tmp_path / "model.sojourn"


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
        (THEIRS, "sys.exit()", "Rank 1 has ended"),
        (NOT_STARTED, "raise SystemExit(3)", "Rank 1 has ended"),
        (OURS, NO_MEMORY, "Rank 1 has run out of memory"),
    ],
    ids=["bad block", "all blocks bad", "before MPI starts", "exit", "exit before a call", "exit before MPI", "memory"],
)
def test_trouble_on_one_rank_of_a_program_ends_all(tmp_path, start, trouble, message):
    (tmp_path / "program.py").write_text(PROGRAM.format(start=start, trouble=trouble))
    result = run(3, tmp_path / "program.py")
    assert result.returncode and "solved" not in result.stdout
    assert result.stderr.count(message) == 1 and result.stderr.count("Traceback") <= 1


@needs_mpi
def test_ranks_that_work_apart_are_left_alone(tmp_path):
    """One rank alone imports sojourn, and its child is no rank."""
    program = f"""
        import os, subprocess, sys
        {NOT_STARTED}
        if rank == 0:
            import sojourn as sj
            sj.save(sj.examples.study(), sys.argv[1])
            subprocess.run([sys.executable, "-m", "sojourn", "solve", sys.argv[1]], check=True)
    """
    result = run(2, "-c", textwrap.dedent(program), tmp_path / "study.yaml")
    assert (result.returncode, result.stderr) == (0, "") and "Mastery" in result.stdout


def test_a_missing_extra_names_the_install_command():
    program = """
        import sys
        sys.modules["petsc4py"] = None
        sys.argv[1:] = "solve", "model.sojourn", "--device=mpi"
        from sojourn.cli import main
        main()
    """
    refused(run(None, "-c", textwrap.dedent(program)), "micromamba install -c conda-forge petsc4py mpi4py mpich")


@needs_mpi
@pytest.mark.parametrize("name", CASES | RANK_CASES)
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_suite(suites, ranks, name):
    result = suites[ranks].result()
    assert name in result.stdout.split(), result.stderr
    assert result.returncode or not result.stderr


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
def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sj.save(random_model(20, 2, 2, 0.9).model(), "big.sojourn")
    examples = re.findall(r"```python\n(.*?)```", (TESTS.parent / "docs" / "scale.md").read_text(), re.DOTALL)
    result = run(2, "-c", "\n".join(examples))
    assert (result.returncode, result.stdout, result.stderr) == (0, "100.0 stay\n", "")
    assert sum(len(np.load(part)) for part in tmp_path.glob("values-*.npy")) == 20


@needs_mpi
def test_petsc_options_on_one_rank(tmp_path):
    trouble = "os.environ['PETSC_OPTIONS'] = '-ksp_type gmres'"
    (tmp_path / "program.py").write_text(PROGRAM.format(start=OURS, trouble=trouble))
    result = run(3, tmp_path / "program.py")
    assert (result.returncode, result.stdout.count("solved")) == (0, 3)
