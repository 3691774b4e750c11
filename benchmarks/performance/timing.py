"""Timers and table rows. As a script, it is the `wildseg` command with a timer around its Python function."""

import atexit
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    process: float  # seconds
    call: float
    gigabytes: float


def seconds(function: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def python(*arguments: object) -> str:
    return subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def command(*arguments: object) -> Cost:
    began = time.perf_counter()
    call, gigabytes = map(float, python(__file__, *arguments).split()[-2:])
    return Cost(time.perf_counter() - began, call, gigabytes)


def print_command(title: str, *arguments: object) -> Cost:
    cost = command(*arguments)
    print_row(f"`{arguments[0]}`", title, f"{cost.process:.1f}", f"{cost.call:.1f}", f"{cost.gigabytes:.2f}")
    return cost


def print_command_head() -> None:
    print_head("Command", "Input", "Whole process, s", "Python function, s", "Peak memory, GB")


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _run_command() -> None:
    import wildseg
    from wildseg.cli.app import main

    name, began = sys.argv[1], list[float]()

    def timed(*arguments: object, **options: object) -> object:
        began.append(time.perf_counter())
        try:
            return wildseg.__getattr__(name)(*arguments, **options)
        finally:
            # Not ru_maxrss, which starts from the parent's.
            peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]
            atexit.register(print, time.perf_counter() - began[0], int(peak) * 1024 / 1e9)

    if name == "review":  # until it is ready to serve
        from waitress.server import BaseWSGIServer

        BaseWSGIServer.run = lambda _: None
    setattr(wildseg, name, timed)
    main()


if __name__ == "__main__":
    _run_command()
