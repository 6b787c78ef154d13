import pickle

import pytest

import sojourn as sj


def test_a_labelled_result_reads_like_an_array():
    study = sj.examples.study()
    assert sj.stationary(study).sum() == pytest.approx(1)
    assert sj.occupancy(study).sum(axis=1) == pytest.approx([10, 10, 10])
    assert pickle.loads(pickle.dumps(sj.solve(study))).round(1).tolist() == [22.5, 29.8, 37.0]
    with pytest.raises(AttributeError, match="no attribute 'sort'"):
        sj.solve(study).sort()
