"""The table [gateway] of the site's settings."""

from pathlib import Path

from pydantic import Field, HttpUrl

from forkpoint.base.records import Record
from forkpoint.feeds.config import FeedConfig
from forkpoint.registry.settings import Settings


class Webhook(Record):
    name: str = Field(pattern=r"^[a-z0-9_-]{1,40}$")
    url: HttpUrl
    secret_file: Path
    """It holds the key that deliveries are signed with."""


class GatewayConfig(FeedConfig):
    webhooks: tuple[Webhook, ...] = Field(default=(), max_length=20)


def gateway_config(settings: Settings) -> GatewayConfig:
    """A relative path is from the site's file."""
    config, folder = settings.site("gateway", GatewayConfig), settings.site_path.parent
    webhooks = tuple(it.model_copy(update={"secret_file": folder / it.secret_file}) for it in config.webhooks)
    return config.model_copy(update={"map": config.map and folder / config.map, "webhooks": webhooks})
