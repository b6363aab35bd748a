"""Local workers that start before their work is known."""

import multiprocessing
import os

import pytest

from tfq_qcnn.workers import head_start, workers

MODULE = "tabnanny"


def children():
    return {child.pid for child in multiprocessing.active_children()}


@pytest.mark.slow
def test_a_worker_with_a_head_start_is_taken_over_or_else_ended():
    with head_start(MODULE, None):
        started = children()
        with workers(1, MODULE) as pool:
            assert pool.submit(os.getpid).result() in started
    before = children()
    with head_start(MODULE, None):
        assert len(children() - before) == 1
    assert children() <= before
