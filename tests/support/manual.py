"""The manual's examples."""

import re

import typer

from forkpoint.cli.main import app
from support.processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    return [it for it in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL) if it[0] in languages]


def parse_command(words):
    """The command that a line names. It fails unless that has every option given."""
    command, path = typer.main.get_command(app), []
    for word in words[1:]:
        if hasattr(command, "commands") and not word.startswith("-"):
            command = command.commands[word]
            path.append(word)
    known = {"--help", *(name for it in command.params for name in (*it.opts, *it.secondary_opts))}
    assert set(re.findall(r"(?<![\w-])--[\w-]+", " ".join(words))) <= known, words
    return " ".join(path)
