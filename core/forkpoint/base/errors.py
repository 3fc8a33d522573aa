"""The errors that a user can act on."""


class ForkpointError(Exception):
    """A problem with the user's input or environment. The message names the cause; commands show it and exit with 2."""


class NotFoundError(ForkpointError):
    """A named model, version or alias does not exist."""


class LimitError(ForkpointError):
    """Input is past a stated limit of size."""


class RetryError(ForkpointError):
    """A server is down, slow or full. The same request may succeed later, and sending it again does no harm."""


def require_format(what: str, found: object, newest: int) -> None:
    """Refuse a stored format that this release cannot read. It reads every earlier one."""
    if found not in range(1, newest + 1):
        raise ForkpointError(f"{what} has format version {found}; this release of Forkpoint reads up to {newest}")
