"""The errors that a user can act on."""


class ForkpointError(Exception):
    """A problem with the user's input or environment. The message names the cause; commands show it and exit with 2."""


class NotFoundError(ForkpointError):
    """A named model, version or alias does not exist."""


def require_format(what: str, found: object, supported: int) -> None:
    """Refuse a stored format that this release cannot read."""
    if found != supported:
        raise ForkpointError(f"{what} has format version {found}; this release of Forkpoint reads version {supported}")
