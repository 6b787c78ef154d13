import datetime
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from model_files import contents, full_model
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import sojourn as sj
from sojourn.io import container
from sojourn.io.binary import read_block, read_part

INDICES = "offsets", "indptr", "indices"
FIXTURE = Path(__file__).parent / "data" / "version1.sojourn"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.sojourn"


def ring(n):
    state, action = np.divmod(np.arange(4 * n) // 2, 2)
    rows = {"state": state, "action": action, "next": (state + np.arange(4 * n) % 4) % n, "p": np.full(4 * n, 0.5)}
    return sj.MDP.from_transitions(rows | {"reward": np.arange(4.0 * n)}, 0.9).replace(terminal=[3])


def test_format_version_1_still_opens():
    assert contents(sj.load(FIXTURE)) == contents(full_model())


def other_models():
    """What `full_model` leaves out of the format. tests/io/data/version1_NAME.sojourn holds each."""
    moment = datetime.datetime(2024, 1, 31, 12, 30, tzinfo=datetime.UTC)
    labels = [None, True, Fraction(1, 3), moment.date(), moment, frozenset({1, "a"}), 2**70, "é"]
    return {
        "chain": sj.MarkovChain(np.eye(8) + 3 * np.eye(8, k=1), states=labels, normalize=True),
        "numbered": sj.MDP(np.full((2, 2, 2), 0.5), [[Fraction(1, 7), 2], [3, 4]], 0.9),
    }


@pytest.mark.parametrize("name", ["chain", "numbered"])
def test_the_rest_of_format_version_1_still_opens(name):
    loaded, model = sj.load(FIXTURE.with_stem(f"version1_{name}")), other_models()[name]
    assert contents(loaded) | {"states": None} == contents(model) | {"states": None}  # a set prints in any order
    assert [(type(state), state) for state in loaded.states] == [(type(state), state) for state in model.states]


def test_the_arrays_are_mapped_and_outlive_a_new_save(path):
    sj.save(ring(50), path)
    model = sj.load(path)
    for array in (model.rows.p, model.rows.indices, model.rows.rewards):
        while isinstance(array.base, np.ndarray):
            array = array.base
        assert not array.flags.owndata and not array.flags.writeable
    sj.save(sj.examples.study(), path)
    assert sj.solve(model).values.tolist() == sj.solve(ring(50)).values.tolist()


@pytest.mark.parametrize(("first", "stop"), [(0, 3), (2, 7), (7, 10), (4, 4), (0, 10)])
def test_a_block_holds_just_its_states(path, first, stop):
    model = ring(10)
    sj.save(model, path)
    block, pairs = read_block(path, first, stop), slice(model.offsets[first], model.offsets[stop])
    assert (block.n_states, block.rows.first_state, block.rows.n_states) == (10, first, stop - first)
    assert np.array_equal(block.P.toarray(), model.P.toarray()[pairs]) and np.array_equal(block.r, model.r[pairs])
    assert (block.gamma, block.terminal) == (0.9, [3])


def test_a_block_reads_only_its_part_of_the_file(path, monkeypatch):
    monkeypatch.setattr(container, "_BLOCK", 16)
    sj.save(ring(100), path)
    path.write_bytes(path.read_bytes().replace(np.float64(399).tobytes(), np.float64(398).tobytes()))
    assert read_block(path, 0, 50).rows.n_states == 50
    with pytest.raises(sj.ModelError, match="outcome_rewards fails its checksum"):
        read_block(path, 50, 100)
    with pytest.raises(sj.ModelError, match="not a block of the 100 states"):
        read_block(path, 50, 101)


@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_parts_tile_a_file_whatever_its_indices(path, kind):
    """A file of over 2^31 transitions has 64-bit indices, which its blocks do not need."""
    model = ring(3000)
    sj.save(model, path)
    with safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["model"])
    arrays = {key: array.copy() for key, array in load_file(path).items() if key != "checksums"}
    container.write_arrays(path, description, arrays | {key: arrays[key].astype(kind) for key in INDICES})
    parts = [read_part(path, part, 7)[0].rows for part in range(7)]
    assert np.concatenate([part.indices for part in parts]).tolist() == model.rows.indices.tolist()
    for part in parts:
        assert abs(part.n_entries - model.rows.n_entries / 7) <= 4 and part.indices.dtype == np.int32
        assert np.shares_memory(part.matrix().data, part.p)


def test_any_changed_byte_or_cut_is_refused(path):
    data = FIXTURE.read_bytes()
    damaged = [data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :] for at in range(0, len(data), 5)]
    for each in [*damaged, *(data[:at] for at in range(0, len(data), 37)), data + b"\0", b"\xff" * 8 + data[8:]]:
        path.write_bytes(each)
        with pytest.raises(sj.ModelError, match=r"model\.sojourn"):
            sj.load(path)


@pytest.mark.parametrize(
    ("name", "at", "value"),
    [
        ("indices", 0, 10), ("indices", 0, -1), ("indptr", 1, 1000), ("indptr", -1, 1000), ("offsets", 0, 1),
        ("offsets", 2, 0), ("action_codes", 0, 2), ("action_codes", 0, -1), ("terminal", 0, 10),
        ("probabilities", 0, np.nan),
    ],
)  # fmt: skip
def test_right_checksums_do_not_excuse_wrong_contents(path, name, at, value):
    sj.save(ring(10), path)
    with safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["model"])
    arrays = {key: array.copy() for key, array in load_file(path).items() if key != "checksums"}
    arrays[name][at] = value
    container.write_arrays(path, description, arrays)
    with pytest.raises(sj.ModelError, match=r"damaged|NaN"):
        sj.load(path)


def test_other_files_in_the_same_container_are_named(path):
    save_file({"weights": np.zeros(3)}, path)
    with pytest.raises(sj.ModelError, match="not a sojourn model"):
        sj.load(path)
    save_file({"weights": np.zeros(3)}, path, {"format": "sojourn", "version": "2"})
    with pytest.raises(sj.ModelError, match=r"format version 2.*Upgrade"):
        sj.load(path)
