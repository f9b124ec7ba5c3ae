import threading
import time

import pytest

import rltab
from rltab.core.progress import Progress
from rltab.core.threads import together


def test_a_long_task_stops_at_its_next_progress_when_the_pool_is_abandoned():
    started, finished = threading.Event(), []

    def interrupted():
        started.wait(10)
        raise KeyboardInterrupt

    def long():
        started.set()
        with Progress("working") as progress:
            for _ in range(2000):
                time.sleep(0.005)
                progress.advance()
        finished.append(True)

    rltab.set_threads(2)
    try:
        with pytest.raises(KeyboardInterrupt):
            together(interrupted, long)
        assert together(lambda: Progress("working").advance(), lambda: 2) == [None, 2]
    finally:
        rltab.set_threads(None)
    assert started.is_set()
    assert not finished
