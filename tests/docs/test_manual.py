"""The manual's commands and Python examples, run as a reader would. Only simulations and studies are made smaller."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack

import pytest

from forkpoint.registry.models import Registry
from forkpoint.services.ports import Ports
from support.manual import PAGES, blocks, parse_command
from support.models import promoted
from support.processes import ROOT, forkpoint, program, up

IN_ORDER = [
    "README.md",
    *(f"docs/{it}.md" for it in ("simulator", "records", "studies", "models", "promotion", "regions", "relive")),
]
WITH_A_STACK = [f"docs/{it}.md" for it in ("services", "alerts", "gateway")]
SMALLER = {
    "simulate icu": ["--patients=400"],
    "simulate aft": ["--patients=1000"],
    "study regions-simulation": ["--replicates=1", "--patients=400", "--problem=clinic", "--no-ray"],
    "study relive-simulation": ["--replicates=1", "--patients=500", "--model=aft", "--summary=last", "--no-ray"],
    "study relive-splits": ["--splits=1", "--no-ray"],
    "train regions": ["--no-ray"],
    "evaluate": ["--no-ray"],
}


def follow(pages, home):
    """`make` and the demo have tests of their own. It returns how many examples ran."""
    count = 0
    with ExitStack() as running:
        for language, text in (block for page in pages for block in blocks(page, "sh", "python")):
            if language == "python":
                exec(text, {})
                count += 1
            for line in re.findall(r"^forkpoint .*", text * (language == "sh"), re.MULTILINE):
                name = parse_command(words := shlex.split(line, comments=True))
                if name == "up":
                    running.enter_context(up(home, words[3]))
                elif name != "demo":
                    forkpoint(*words[1:], *SMALLER.get(name, ()))
                count += 1
    return count


def test_the_examples_run_from_the_open_demo(mimic_demo, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mimic-iv-demo-2.2").symlink_to(mimic_demo)
    assert follow(IN_ORDER, home) > 35


def test_the_examples_run_beside_the_demos_stack(bundle, home, ward, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    ward.select(ward.stays[:5]).save(tmp_path / "cohort")
    promoted(Registry(), "demo", bundle)
    with up(home, "demo") as stack:
        assert follow(WITH_A_STACK, home) >= 5
        assert "Advice: fluids" in capfd.readouterr().out
        program("grpcurl")
        for _, text in (block for page in WITH_A_STACK for block in blocks(page, "sh") if "curl" in block[1]):
            for default, port in zip(Ports(), stack.ports, strict=True):
                text = text.replace(f":{default}", f":{port}")
            # A subscription never ends by itself.
            text = re.sub(".*Subscribe.*", "", text).replace("~/.local/share/forkpoint", str(home))
            shown = subprocess.check_output(["bash", "-ec", text], text=True, env=os.environ | {"no_proxy": "*"})
            assert '"advice"' in shown or "1 events were stored" in shown


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_commands_links_and_settings_are_real(page):
    text = page.read_text()
    for line in re.findall(r"(?:`|^|tools )(forkpoint [^`\n#]+)", text, re.MULTILINE):
        parse_command(line.split())
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / (target or page.name)
        titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else ()
        assert linked.exists(), target
        assert not anchor or anchor in [re.sub(r"[^\w-]", "", it.lower().replace(" ", "-")) for it in titles], anchor
    for _, settings in blocks(page, "toml"):
        assert tomllib.loads(settings)


def test_the_reference_of_commands_is_up_to_date():
    made = subprocess.check_output([sys.executable, ROOT / "scripts/generate_reference.py"], text=True)
    assert made == (ROOT / "docs/commands.md").read_text()
