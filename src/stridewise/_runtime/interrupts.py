"""Ctrl-C within one long task. Only the main thread sees signals, so it waits while another thread works."""

from __future__ import annotations

import threading
from collections.abc import Callable

_WAIT_SECONDS = 0.05  # on Windows, Ctrl-C does not end a wait


def interruptibly(run: Callable[[], int], halt: Callable[[], object]) -> int:
    """Returns `run()`. If a signal's handler raises, it calls `halt`, and raises once `run` has ended."""
    if threading.current_thread() is not threading.main_thread():
        return run()
    outcome: list[int | BaseException] = []
    running, done = threading.Lock(), threading.Event()

    def work() -> None:
        with running:
            try:
                outcome.append(run())
            except BaseException as error:
                outcome.append(error)
        done.set()

    try:
        try:
            threading.Thread(target=work, name="stridewise").start()
        except RuntimeError:  # Python is exiting, or the system has no thread to spare
            work()
        while not done.wait(_WAIT_SECONDS):
            pass
    finally:
        halt()
        with running:  # the arrays may be freed after this; a run that has yet to start will touch none
            pass
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0]
