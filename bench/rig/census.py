"""streamward, which on SIGUSR1 also writes down how many tasks and memory blocks it has."""

import asyncio
import gc
import signal
import sys
from pathlib import Path

from streamward.cli import main


def _count(*_: object) -> None:
    gc.collect()
    Path("census.part").write_text(f"{len(asyncio.all_tasks())} {sys.getallocatedblocks()}")
    Path("census.part").rename("census")


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, _count)
    main()
