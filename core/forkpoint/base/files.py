"""Output that appears whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forkpoint.base.errors import ForkpointError


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path beside `target` to write a file or folder at, and rename it into place on success.

    A file replaces an earlier file. A folder replaces only an empty one.
    """
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".forkpoint-") as scratch:
        draft = Path(scratch) / target.name
        yield draft
        draft.replace(target)


def require_vacant(folder: Path) -> None:
    """Refuse to write a folder over anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ForkpointError(f"{folder} already exists; choose a new folder, or delete this one first")


def write_private(path: Path, text: str) -> None:
    """Write a file that only this user can read."""
    with staged(path) as draft:
        draft.write_text(text)
        draft.chmod(0o600)
