"""`python -m benchmarks` runs every benchmark in turn; `python -m benchmarks NAME [ARG...]` runs one."""

import subprocess
import sys
from pathlib import Path

from benchmarks.peers import WORKER


def list_benchmarks() -> list[str]:
    """Return the names of the modules that can be run as scripts."""
    paths = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    scripts = [path for path in paths if '__name__ == "__main__"' in path.read_text(encoding="utf-8")]
    return [path.stem for path in scripts if path != WORKER]


def main(requested_name: str | None = None, *arguments: str) -> None:
    names = list_benchmarks()
    if requested_name is not None:
        if requested_name not in names:
            sys.exit(f"Choose one of: {', '.join(names)}")
        names = [requested_name]
    for name in names:
        print(f"## {name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)


main(*sys.argv[1:])
