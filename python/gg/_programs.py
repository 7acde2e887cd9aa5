"""The commands that pip puts on the PATH. Each becomes the program of its name."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).absolute().parent / "bin" / name, [name, *sys.argv[1:]])


def gg_compile() -> NoReturn:
    _become("gg-compile")


def gg_opt() -> NoReturn:
    _become("gg-opt")


def gg_run() -> NoReturn:
    _become("gg-run")
