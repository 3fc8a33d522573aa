"""The registry, under the site's settings."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from forkpoint.registry.models import Registry


def registry_for(config: Path | None) -> "Registry":
    from forkpoint.registry.models import Registry
    from forkpoint.registry.settings import from_environment

    return Registry(from_environment(site_file=config.resolve()) if config else None)
