"""Options and output that every benchmark has."""

import argparse
import os
import platform
import resource
import sys
from collections.abc import Callable, Collection, Coroutine, Iterable, Sequence
from typing import Any

import uvloop


def parser(description: str | None, **filters: Collection[str]) -> argparse.ArgumentParser:
    """Each filter becomes an option that takes some of its names, with commas between, and defaults to all."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--quick", action="store_true", help="a short run, to see that it works")
    for name, known in filters.items():
        options.add_argument(f"--{name}", type=_some_of(known), default=list(known), help=",".join(known))
    return options


def _some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def chosen(text: str) -> list[str]:
        names = text.split(",")
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return names

    return chosen


def add_effort(options: argparse.ArgumentParser) -> None:
    options.add_argument("--rounds", type=int, help="default: 5")
    options.add_argument("--seconds", type=float, help="of one workload in one round; default: 2")


def effort(options: argparse.Namespace) -> tuple[int, float]:
    return options.rounds or (1 if options.quick else 5), options.seconds or (0.5 if options.quick else 2)


def run(main: Coroutine[Any, Any, int | None]) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    machine = f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start"
    print(f"Python {platform.python_version()}, {machine}.\n", flush=True)
    sys.exit(uvloop.run(main))


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def figure(value: float) -> str:
    """Three significant digits, or every whole one."""
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |")
    print(flush=True)
