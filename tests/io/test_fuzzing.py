"""Damaged files either load or are refused. SOJOURN_TEST_EXAMPLES sets the length of the run."""

import os
import random

import pytest
from model_files import full_model

import sojourn as sj

PIECES = [
    *(bytes([code]) for code in b"\0\t\n\r \"#%&'()*,-./01:;<=>?[]{|}\xe9\xff"),
    b"null", b"to", b"reward", b"1e999", b"nan", b"inf", b"1/0", b"&a ", b"*a", b"<<: ", b"- ", b"[]", b"{}", b"true",
    b"9" * 400, b"9" * 5000, b"\\ud800", b"state", b"action", b"set:", b"Total", b"\xef\xbb\xbf", b"\xc2\xb2",
]  # fmt: skip
MATRIX = b"Title\n;a;b;reward\na;0,5;50%;1.200,5\nb;;1/1;(3)\n"


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 3, 12])] = rng.choice([rng.choice(PIECES), b"", data[other : other + 9]])
    return data


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".csv", ".xlsx", ".parquet"])
def test_no_crash(tmp_path, suffix):
    path, rng = tmp_path / f"model{suffix}", random.Random(suffix)
    seeds = [MATRIX] if suffix == ".csv" else []
    for model in (full_model(), sj.examples.student(), sj.MarkovChain([[0.5, 0.5], [1, 0]])):
        sj.save(model, path)
        seeds.append(path.read_bytes())
    refused = 0
    for _ in range(int(os.environ.get("SOJOURN_TEST_EXAMPLES", 200))):
        path.write_bytes(damaged(rng.choice(seeds), rng))
        try:
            model = sj.load(path)
        except sj.ModelError as error:
            assert path.name in str(error)
            refused += 1
        else:
            assert abs(model.P.sum(axis=1) - 1).max() < 1e-12
    assert refused
