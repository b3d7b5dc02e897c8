"""The pool that the neural ops run on."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

from owlad import threads
from owlad.threads import parallel_map, serial_blas, spans


def blas_threads():
    return max(info["num_threads"] for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas")


def meet(count, calls_blas=True):
    """What each of `count` tasks saw, which can finish only by running side by side."""
    barrier = threading.Barrier(count, timeout=30)
    return parallel_map(
        lambda i: (barrier.wait() >= 0, blas_threads(), np.geterr()["divide"]), range(count), calls_blas
    )


def test_workers_run_together_with_serial_blas_and_the_callers_errstate(allow_threads):
    allow_threads(3)
    with np.errstate(divide="raise"):
        assert meet(3) == [(True, 1, "raise")] * 3
    assert blas_threads() == 3


def test_work_that_calls_no_blas_leaves_it_alone(allow_threads):
    allow_threads(3)
    meet(3)
    with ThreadPoolExecutor(1) as other:  # Where each thread has its own limit, as in MKL, this one has the default.
        untouched = other.submit(blas_threads).result()
    assert sorted(count for _, count, _ in meet(3, calls_blas=False)) == sorted([3, untouched, untouched])


def test_the_users_limit_is_kept(allow_threads):
    allow_threads(1)
    assert set(parallel_map(lambda i: threading.get_ident(), range(50))) == {threading.get_ident()}


def test_a_blas_without_controls_gets_one_worker(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: threadpoolctl.ThreadpoolController().select(user_api="none"))
    assert set(parallel_map(lambda i: threading.get_ident(), range(50))) == {threading.get_ident()}


def test_the_last_hold_restores_blas(allow_threads):
    allow_threads(2)
    with serial_blas():
        with serial_blas():
            assert threads.allowed_threads() == 2
        assert blas_threads() == 1
    assert blas_threads() == 2


def test_holds_that_overlap_on_two_threads_limit_both_and_are_both_undone(allow_threads):
    allow_threads(2)
    with ThreadPoolExecutor(1) as other:
        before, hold = other.submit(blas_threads).result(), serial_blas()
        with serial_blas():
            other.submit(hold.__enter__).result()
            assert blas_threads() == 1
        during = other.submit(blas_threads).result()
        other.submit(hold.__exit__, None, None, None).result()
        assert (during, other.submit(blas_threads).result(), blas_threads()) == (1, before, 2)


def test_calls_nest_and_come_from_many_threads(allow_threads):
    allow_threads(4)

    def table(n):
        return parallel_map(lambda i: parallel_map(lambda j: n * i * j, range(5), True), range(6), True)

    with ThreadPoolExecutor(12) as callers:
        for n, got in enumerate(callers.map(table, range(30))):
            assert got == (n * np.outer(range(6), range(5))).tolist()
    assert blas_threads() == 4


def test_a_workers_error_reaches_the_caller(allow_threads):
    allow_threads(2)
    barrier, caller = threading.Barrier(2, timeout=30), threading.get_ident()

    def task(i):
        barrier.wait()
        return 1 / (threading.get_ident() == caller)

    with pytest.raises(ZeroDivisionError):
        parallel_map(task, range(2), calls_blas=True)
    assert blas_threads() == 2


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_workers_of_its_own(allow_threads):
    allow_threads(2)
    expected = meet(2)
    with serial_blas(), multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(meet, (2,)).get(60) == expected


def test_spans_are_even():
    assert spans(10, 4) == [slice(0, 3), slice(3, 6), slice(6, 10)]
    assert spans(0, 4) == []


@pytest.mark.parametrize(
    ("blas", "cores", "variables", "expected"),
    [
        (3, 8, {}, 3),
        (3, 2, {}, 2),
        (4, 8, {"OMP_NUM_THREADS": "2,4"}, 2),
        (1, 8, {"OMP_NUM_THREADS": "4"}, 1),
        (4, 8, {"MKL_NUM_THREADS": "1"}, 1),
        (1, 2, {"OWLAD_NUM_THREADS": "5"}, 5),
        (3, 8, {"OWLAD_NUM_THREADS": "many", "OMP_NUM_THREADS": ""}, 3),
    ],
)
def test_compiled_loops_keep_to_the_lowest_limit(blas, cores, variables, expected, allow_threads, monkeypatch):
    allow_threads(blas)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(cores), raising=False)
    for name in ("OWLAD_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.setenv(name, variables.get(name, ""))
    assert threads.compiled_threads() == expected
    assert parallel_map(lambda i: threads.compiled_threads(), range(2)) == [1, 1]
