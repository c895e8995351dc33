"""Large workspaces, which are made once and kept."""

import shutil
import subprocess
from functools import cache
from pathlib import Path

LINE = '    let value = parse(input).context("cannot parse 🙂")?;\n'
_WORDS = [
    "parser",
    "server",
    "client",
    "render",
    "config",
    "utils",
    "model",
    "store",
    "view",
    "api",
]


@cache
def _linux() -> Path:
    script = Path(__file__).with_name("linux-tree")
    return Path(subprocess.check_output([script], text=True).strip())


def linux(percent: int) -> Path:
    """Debian's Linux source as a git repository: all of it, or a tenth."""
    return _linux() if percent == 100 else _linux().with_name(f"{_linux().name}-tenth")


def made_up(scratch: Path, files: int) -> Path:
    """Small files, fifty to a folder."""
    tree = scratch / f"files-{files}"
    if not tree.exists():
        partial = tree.with_suffix(".part")
        shutil.rmtree(partial, ignore_errors=True)
        for index in range(files // 50):
            folder = partial / "src" / _WORDS[index % 10] / f"{_WORDS[index // 10 % 10]}_{index}"
            folder.mkdir(parents=True)
            for number in range(50):
                (folder / f"{_WORDS[number % 10]}_{number}.rs").write_text(LINE * 10)
        (partial / "src" / "needle.rs").write_text("fn rare_name() {}\n")
        partial.rename(tree)
    return tree


def lines_of(megabytes: int) -> int:
    return megabytes * 1_000_000 // len(LINE.encode())
