"""Where state lives, and which servers to use. Everything comes from the environment."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FORKPOINT_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: user_data_path("forkpoint"))
    redis_url: str | None = None
    """An existing server, in place of the one that Forkpoint would start."""
    ledger_url: str | None = None
    """An SQLAlchemy URL, in place of a SQLite file in the home."""

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @property
    def external_mlflow(self) -> str | None:
        return os.environ.get("MLFLOW_TRACKING_URI") or None

    def folder(self, *parts: str) -> Path:
        """A folder in the home that only this user can enter, made if need be."""
        folder = self.home
        for part in ("", *parts):
            folder /= part
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def registry_folder(self, *parts: str) -> Path:
        """A folder for the MLflow store in use. `demo/3` in one store is not `demo/3` in another."""
        store = hashlib.sha256(uri.encode()).hexdigest()[:12] if (uri := self.external_mlflow) else "local"
        return self.folder("registry", store, *parts)
