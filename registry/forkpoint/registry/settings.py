"""Where state lives, and which servers to use. Everything comes from the environment."""

import getpass
import hashlib
import os
import re
import secrets
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from forkpoint.base.errors import ForkpointError
from forkpoint.base.files import write_private
from forkpoint.base.records import describe_invalid
from forkpoint.base.toml_files import Kind, read_toml, validated

SITE_TABLES = ("gates", "alerts", "retention", "gateway")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FORKPOINT_", env_ignore_empty=True, frozen=True, populate_by_name=True
    )

    home: Path = Field(default_factory=lambda: user_data_path("forkpoint"))
    redis_url: str | None = None
    """An existing server, in place of the one that Forkpoint would start."""
    ledger_url: str | None = None
    """An SQLAlchemy URL, in place of a SQLite file in the home."""
    site_file: Path | None = Field(default=None, validation_alias="FORKPOINT_SITE")
    """The site's settings, in place of `site.toml` in the home."""
    decision_log: Path | None = None
    """A folder, in place of `decisions` in the home."""
    token: SecretStr | None = None
    """What every listener asks for, in place of the one in the home."""
    host: str = "127.0.0.1"
    """The address to listen on."""
    tls_cert: Path | None = None
    tls_key: Path | None = None
    """This process's certificate and key, as a server and as a client."""
    tls_ca: Path | None = None
    """Whose certificates to trust in servers. Setting it makes clients use TLS."""
    tls_client_ca: Path | None = None
    """Whose certificates to demand of clients."""
    allow_plaintext: bool = False
    """Beyond loopback."""
    log_level: Literal["debug", "info", "warning"] = "info"
    """At `debug`, every call is logged with its request id."""
    features_address: str | None = None
    regions_address: str | None = None
    policy_address: str | None = None
    """Each is HOST:PORT, or several with commas between, for a service that the local stack does not run."""

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @property
    def external_mlflow(self) -> str | None:
        return os.environ.get("MLFLOW_TRACKING_URI") or None

    @property
    def site_path(self) -> Path:
        return self.site_file or self.home / "site.toml"

    def site(self, table: str, kind: type[Kind]) -> Kind:
        """One table of the site's settings."""
        path = self.site_path
        tables = read_toml(path) if self.site_file or path.exists() else {}
        if unknown := tables.keys() - SITE_TABLES:
            raise ForkpointError(f"{path}: {min(unknown)} is none of its tables, which are {', '.join(SITE_TABLES)}")
        return validated(kind, tables.get(table, {}), f"{path}, [{table}]")

    def secret(self) -> str:
        """The token. The first process to need one makes it."""
        if self.token:
            token, place = self.token.get_secret_value(), "FORKPOINT_TOKEN"
        else:
            with FileLock(self.folder() / "token.lock"):
                if not (path := self.home / "token").exists():
                    write_private(path, secrets.token_hex(24))
            token, place = path.read_text(errors="replace").strip(), str(path)
        if not re.fullmatch(r"[A-Za-z0-9_-]{16,256}", token):
            raise ForkpointError(f"{place} must hold 16 to 256 letters, digits, '_' and '-'")
        return token

    def folder(self, *parts: str) -> Path:
        """A folder in the home that only this user can enter, made if need be."""
        folder = self.home
        for part in ("", *parts):
            folder /= part
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def registry_folder(self, *parts: str) -> Path:
        """A folder for the MLflow store in use. `demo/3` in one store is not `demo/3` in another."""
        uri = re.sub(r"//[^/]*@", "//", self.external_mlflow or "").rstrip("/")
        store = hashlib.sha256(uri.encode()).hexdigest()[:12] if uri else "local"
        return self.folder("registry", store, *parts)


def from_environment(**given: Any) -> Settings:
    try:
        return Settings(**given)
    except ValidationError as error:
        raise ForkpointError(f"among the FORKPOINT_ variables, {describe_invalid(error)}") from None


def account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
