"""Run a Dask scheduler and two workers on loopback, started with the documented commands."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from distributed import Client

_WORKER_COUNT = 2


def get_process_tree(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    """Return `process` and all of its descendants."""
    root = psutil.Process(process.pid)
    return [root, *root.children(recursive=True)]


@contextmanager
def start_local_cluster(directory: Path) -> Iterator[tuple[str, list[subprocess.Popen[bytes]]]]:
    """Start a cluster with its scheduler file in `directory`, and kill it on exit.

    Yields:
        The scheduler's address, and the worker processes.
    """
    scheduler_file = str(directory / "scheduler.json")
    options = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", scheduler_file]
    commands = [["scheduler", *options, "--port", "0", "--dashboard-address", "127.0.0.1:0"]]
    commands += [["worker", *options, "--nthreads", "1"]] * _WORKER_COUNT
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *command], stderr=subprocess.DEVNULL)
        for command in commands
    ]
    try:
        with Client(scheduler_file=scheduler_file) as client:
            client.wait_for_workers(_WORKER_COUNT, timeout=60)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                for member in get_process_tree(process):
                    member.kill()
            process.wait()
