import itertools
import threading

import pytest

from warpsweep.training.threads import parallel_map


def test_calls_overlap_and_answers_keep_their_order():
    both_running = threading.Barrier(2, timeout=30)

    def square(number):
        both_running.wait()
        return number**2

    assert list(parallel_map(square, range(6), threads=2)) == [0, 1, 4, 9, 16, 25]


def test_few_items_are_drawn_ahead():
    items = itertools.count()
    assert next(parallel_map(abs, items, threads=3)) == 0
    assert next(items) == 4


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda number: 1 / number, [1, 0, 2], threads=2))
