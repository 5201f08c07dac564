"""The `stoker` command, which is the program inside this package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited.
    os.execv(Path(__file__).parent / "bin" / "stoker", ["stoker", *sys.argv[1:]])


if __name__ == "__main__":
    main()
