"""What a benchmark does before its first trial."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path

from harness import model, netns
from harness.systems import System


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    # Not the temporary folder: sandboxes treat it specially, and it may not be a disk.
    scratch = Path.home() / ".cache" / "agent-bench"
    parser.add_argument("--scratch", type=Path, default=scratch, help="default: %(default)s")
    parser.add_argument("--keep", action="store_true", help="keep passed trials' folders too")


def prepare(systems: Mapping[str, System], scratch: Path) -> None:
    """Checks that the programs are there, and leaves the network. Call before any thread starts."""
    programs = {name: system.executable for name, system in systems.items()}
    for name, program in (programs | {"the scripted model": model.EXECUTABLE}).items():
        if not program.is_file():
            sys.exit(f"{program}, for {name}, is missing; see tests/bench/README.md")
    scratch.mkdir(parents=True, exist_ok=True)
    netns.enter_loopback_only()
    # The thread that reads a server must not wait the default 5 ms for the interpreter.
    sys.setswitchinterval(0.0002)
