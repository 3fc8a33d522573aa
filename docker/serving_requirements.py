"""Prints what the serving image installs: the project's dependencies and PostgreSQL's driver, without Ray or torch."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path(sys.argv[1]).read_text())["project"]
wanted = project["dependencies"] + project["optional-dependencies"]["postgres"]
print(*(it for it in wanted if not it.startswith(("ray", "torch"))), sep="\n")
