"""States that are named tuples come back from files with their fields."""

import pickle
from typing import NamedTuple

import pytest

import sojourn as sj


class Stock(NamedTuple):
    shop: int
    season: str


@pytest.mark.parametrize("suffix", ["sojourn", "yaml", "json", "csv", "xlsx", "parquet", "drn"])
def test_named_tuples_come_back(tmp_path, suffix):
    states = [Stock(1, "dry"), Stock(0, "wet")]
    model = sj.MRP([[0.25, 0.75], [1, 0]], [1, 2], 0.5, states=states, start=states[1])
    sj.save(model, path := tmp_path / f"model.{suffix}")
    loaded = sj.load(path)
    for back in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert back.states == states and repr(back.states) == repr(model.states)
        assert back.states[1].season == "wet" and sj.solve(back)[states[0]] == pytest.approx(sj.solve(model)[states[0]])


@pytest.mark.parametrize("label", ['{"Stock(a, b)": [1]}', '{"no name(a)": [1]}', '{"Stock(a)": 1}', '{"a)": [1]}'])
def test_a_malformed_named_tuple_is_refused(tmp_path, label):
    (path := tmp_path / "model.json").write_text(f'{{"states": [{label}], "transitions": {{"a": {{"a": 1}}}}}}')
    with pytest.raises(sj.ModelError, match="not a label"):
        sj.load(path)
