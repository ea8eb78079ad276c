"""What the benchmarks share. The client and the provider run in one process, and each proxy in its own. Linux only."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # for the helpers in tests/support
