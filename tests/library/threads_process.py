"""Forks, is interrupted and exits, all while another thread runs a model on three threads."""

import os
import signal
import threading

import numpy as np

import core_ops
from tests.support.threads import product_graph

GRAPH, X, EXPECTED = product_graph()
MODEL = core_ops.compile(GRAPH, threads=3)


def is_right():
    return np.array_equal(MODEL.run([X])["y"], EXPECTED)


def keep_running():
    while is_right():
        pass
    os._exit(1)


def main():
    assert is_right()
    threading.Thread(target=keep_running, daemon=True).start()
    for _ in range(3):
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(not (is_right() and threading.active_count() == 3))
        assert (os.waitpid(child, 0)[1], is_right()) == (0, True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for attempt in range(10):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.002 + attempt / 1e4)
            keep_running()
        except KeyboardInterrupt:
            assert is_right()
    print("done")


if __name__ == "__main__":
    main()
