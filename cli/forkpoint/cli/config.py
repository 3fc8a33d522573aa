"""The one config file, which holds a method's settings and a table for each study."""

from pathlib import Path
from typing import Any

from forkpoint.base.errors import ForkpointError
from forkpoint.base.toml_files import read_toml, validated
from forkpoint.features.studies import KINDS, Preset, Study, study_of
from forkpoint.regions.config import RegionsConfig


class ConfigFile:
    """Every part is checked, whichever a command uses."""

    def __init__(self, path: Path | None, preset: Preset | None = None) -> None:
        settings = (read_toml(path) if path else {}) | ({"preset": preset} if preset else {})
        self._path = path
        self._studies: dict[str, Any] = {name: settings.pop(name) for name in KINDS if name in settings}
        for name, table in self._studies.items():
            if not isinstance(table, dict):
                raise ForkpointError(f"{path}: {name} must be a table, which begins with the line [{name}]")
        for key in settings.keys() - RegionsConfig.model_fields.keys():
            if homes := [f"[{name}]" for name, kind in KINDS.items() if key in kind.model_fields]:
                raise ForkpointError(f"{path}: {key} belongs under {' or '.join(homes)}")
        self.regions = validated(RegionsConfig, settings, path)
        for name in self._studies:
            self.study(name)

    def study(self, name: str) -> Study:
        return study_of(name, self.regions.preset, self._studies.get(name), f"{self._path}, [{name}]")

    def check_table(self, made_with: Study | None, place: Path) -> None:
        """A table's features are already computed, so settings that it was not made with cannot take effect."""
        for name, table in self._studies.items():
            if made_with is None or made_with.name == name:
                asked = self.study(name)
                if differing := [key for key in table if getattr(asked, key) != getattr(made_with, key, None)]:
                    raise ForkpointError(
                        f"{self._path} sets {differing[0]} under [{name}], but the table {place} was not made so; "
                        "train on the cohort, or give this config to `forkpoint features` too"
                    )
