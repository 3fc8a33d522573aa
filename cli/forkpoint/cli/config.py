"""The one config file, which holds a method's settings and a table for each study."""

from pathlib import Path
from typing import Any

from forkpoint.base.errors import ForkpointError
from forkpoint.base.toml_files import read_toml, validated
from forkpoint.cli.output import progress
from forkpoint.features.studies import KINDS, Preset, Study, study_of
from forkpoint.features.table import DecisionTable
from forkpoint.features.table_files import read_table
from forkpoint.regions.config import RegionsConfig
from forkpoint.relive.config import ReliveConfig

KEYS = {"regions": RegionsConfig.model_fields.keys(), "relive": ReliveConfig.model_fields.keys()}


class ConfigFile:
    """Every part is checked, whichever a command uses. With a `method`, a setting that it lacks is refused."""

    def __init__(self, path: Path | None, preset: Preset | None = None, method: str | None = None) -> None:
        settings = (read_toml(path) if path else {}) | ({"preset": preset} if preset else {})
        self._path = path
        self._studies: dict[str, Any] = {name: settings.pop(name) for name in KINDS if name in settings}
        for name, table in self._studies.items():
            if not isinstance(table, dict):
                raise ForkpointError(f"{path}: {name} must be a table, which begins with the line [{name}]")
        for key in settings:
            if homes := [f"[{name}]" for name, kind in KINDS.items() if key in kind.model_fields]:
                raise ForkpointError(f"{path}: {key} belongs under {' or '.join(homes)}")
            if method and key not in KEYS[method] and (others := [name for name in KEYS if key in KEYS[name]]):
                raise ForkpointError(f"{path}: {key} is a setting of {others[0]}, not of {method}")

        def without(keys: set[str]) -> dict[str, Any]:
            return {key: value for key, value in settings.items() if key not in keys}

        self.regions = validated(RegionsConfig, without(KEYS["relive"] - KEYS["regions"]), path)
        self.relive = validated(ReliveConfig, without(KEYS["regions"] - KEYS["relive"]), path)
        for name in self._studies:
            self.study(name)

    def study(self, name: str) -> Study:
        return study_of(name, self.regions.preset, self._studies.get(name), f"{self._path}, [{name}]")

    def table(self, data: Path, study: str) -> DecisionTable:
        """A file's features are already computed, so settings that it was not made with cannot take effect."""
        progress(f"Reading {data}")
        table = read_table(data, self.study(study))
        made_with = table.spec.study if table.spec else None
        for name, keys in self._studies.items():
            if made_with is None or made_with.name == name:
                asked = self.study(name)
                if differing := [key for key in keys if getattr(asked, key) != getattr(made_with, key, None)]:
                    raise ForkpointError(
                        f"{self._path} sets {differing[0]} under [{name}], but the table {data} was not made so; "
                        "train on the cohort, or give this config to `forkpoint features` too"
                    )
        return table
