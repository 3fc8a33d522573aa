"""A study's replicates, kept on disk as they finish so that it can be resumed."""

import json
import math
import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock, Timeout

from forkpoint.base.bootstrap import Mapper
from forkpoint.base.errors import ForkpointError
from forkpoint.base.files import require_vacant, staged
from forkpoint.base.progress import Progress

Result: TypeAlias = dict[str, Any]
FORMAT_VERSION = 1
DESIGN = "design.json"
MOST_REPORTS = 100


def run_replicates(
    folder: Path,
    design: Mapping[str, Any],
    work: Callable[[int], Result],
    count: int,
    mapper: Mapper,
    progress: Progress,
) -> list[Result]:
    """`work` for each number from 0, unless an earlier run of the same `design` in this folder did it."""
    claim(folder, design)
    paths = [folder / f"replicate-{number:05d}.json" for number in range(count)]
    try:
        with FileLock(folder / ".lock", timeout=0):
            due, started = [number for number, path in enumerate(paths) if not path.exists()], time.monotonic()
            progress(f"{count - len(due)} of {count} replicates are already in {folder}")
            for done, (number, result) in enumerate(zip(due, mapper(work, due), strict=True), 1):
                _write(paths[number], result)
                if not (left := len(due) - done) or done % math.ceil(len(due) / MOST_REPORTS) == 0:
                    wait = timedelta(seconds=round((time.monotonic() - started) * left / done))
                    progress(f"{count - left} of {count} replicates done" + f"; about {wait} left" * bool(left))
    except Timeout:
        raise ForkpointError(f"another study is running in {folder}") from None
    return [_read(path) for path in paths]


def claim(folder: Path, settings: Mapping[str, Any]) -> None:
    """Refuse a folder that holds anything but this study."""
    design = json.loads(json.dumps({"format_version": FORMAT_VERSION, **settings}))
    if not (folder / DESIGN).exists():
        require_vacant(folder)
        _write(folder / DESIGN, design)
    elif differing := [key for key, value in design.items() if _read(folder / DESIGN).get(key) != value]:
        raise ForkpointError(f"{folder} holds a study with another {differing[0]}; choose a new folder")


def _write(path: Path, content: Result) -> None:
    with staged(path) as draft:
        draft.write_text(json.dumps(content, indent=1))


def _read(path: Path) -> Result:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise ForkpointError(f"{path} is damaged; delete it, and run the study again") from None
