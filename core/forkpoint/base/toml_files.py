"""Settings that people write in TOML."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from forkpoint.base.errors import ForkpointError
from forkpoint.base.records import Record, describe_invalid

LARGEST_FILE = 16 << 20
Kind = TypeVar("Kind", bound=Record)


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > LARGEST_FILE:
        raise ForkpointError(f"{path} is over {LARGEST_FILE >> 20} MiB, which is too large for settings")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ForkpointError(f"{path} is not UTF-8 TOML: {error}") from None


def validated(kind: type[Kind], settings: object, place: object) -> Kind:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        raise ForkpointError(f"{place}: {describe_invalid(error)}") from None
