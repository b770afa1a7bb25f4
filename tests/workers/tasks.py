"""Tasks for the pool's tests. Workers import this module, so its imports are light."""

import os
import signal
import threading
import time
from pathlib import Path

from talkproof.config import get_runtime_settings


class TwoArgumentError(Exception):
    """Can be pickled, but not unpickled."""

    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


class FailsToUnpickle:
    def __reduce__(self):
        return int, ("not a number",)


def simulate_task(behavior):
    if behavior == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    deadline = time.monotonic() + 1.5 * (behavior == "spin")
    while time.monotonic() < deadline:
        pass
    allocation = b"x" * 2**29 if behavior == "allocate" else b""
    time.sleep(60 if behavior in ("hang", "allocate") else 0)
    return behavior, len(allocation)


def raise_error(error):
    raise error


def raise_unpicklable_error(fails_on_load):
    raise TwoArgumentError("marker", 2) if fails_on_load else ValueError("marker", threading.Lock())


def create_lock():
    return threading.Lock()


def get_thread_count(_=None):
    return get_runtime_settings().thread_count


def write_pid_and_spin(path):
    """Write the pid to `path` to signal that the task has started, and then use the CPU."""
    if Path(path).exists():
        return  # a rescheduled task
    Path(path).write_text(str(os.getpid()))
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        pass
