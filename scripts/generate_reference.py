"""Prints docs/commands.md from the commands' own help."""

import typer

from forkpoint.cli.main import app

INTRODUCTION = """# Commands

`MODEL` is `NAME/3`, `NAME@alias`, or `NAME` for its champion. `DATA` is a cohort folder or a decision table. With
`--json`, a command writes one JSON object, and its progress goes to standard error. A mistake gives one message and
exit status 2. `--help` explains each option, and `make reference` writes this page.

| `forkpoint` | Options | |
| --- | --- | --- |"""


def rows(command, path=()):
    for name, child in getattr(command, "commands", {}).items():
        yield from rows(child, (*path, name))
    if not hasattr(command, "commands"):
        needed = [usage(it) for it in command.params if it.required or it.param_type_name == "argument"]
        options = [f"`{usage(it)}`" for it in command.params if usage(it) not in needed]
        summary = " ".join(command.help.partition("\n\n")[0].split())
        yield f"| `{' '.join([*path, *needed])}` | {', '.join(options)} | {summary} |"


def usage(parameter):
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return value if parameter.required or "[" in value else f"[{value}]"
    if parameter.required:
        return f"{parameter.opts[0]} {value}"
    return (parameter.secondary_opts if parameter.default is True else parameter.opts)[0]


if __name__ == "__main__":
    print(INTRODUCTION, *rows(typer.main.get_command(app)), sep="\n")
