"""How models are named: `NAME/3` is a version, and `NAME@champion` is whichever version has that alias."""

import re
from typing import NamedTuple

from forkpoint.base.errors import ForkpointError

CHAMPION, CHALLENGER = "champion", "challenger"
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"


class Version(NamedTuple):
    name: str
    number: int

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"


class Alias(NamedTuple):
    name: str
    alias: str

    def __str__(self) -> str:
        return f"{self.name}@{self.alias}"


def check_name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise ForkpointError(f"{name[:80]!r} cannot name a model; use up to 64 letters, digits, '.', '_' and '-'")
    return name


def check_alias(alias: str) -> str:
    """MLflow reserves `latest`, and `v` with a number."""
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", alias) or re.fullmatch(r"latest|v\d+", alias):
        raise ForkpointError(f"{alias[:80]!r} cannot be an alias; use a lower-case word such as {CHAMPION}")
    return alias


def parse_version(text: str) -> Version:
    if not (found := re.fullmatch(rf"({NAME})/([1-9][0-9]{{0,8}})", text)):
        raise ForkpointError(f"{text[:80]!r} is not a model version; write NAME/NUMBER, such as demo/3")
    return Version(found[1], int(found[2]))


def parse_model(text: str) -> Version | Alias:
    """A name alone means its champion."""
    if "/" in text:
        return parse_version(text)
    name, marked, alias = text.partition("@")
    return Alias(check_name(name), check_alias(alias) if marked else CHAMPION)
