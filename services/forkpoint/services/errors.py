"""The errors that only a user of the live path meets."""

from forkpoint.base.errors import ForkpointError


class GapError(ForkpointError):
    """A subscriber was away for so long that alerts it had not read were trimmed."""

    def __init__(self, resume_after: str) -> None:
        super().__init__(f"alerts after that cursor have been trimmed, and were missed; resume after {resume_after}")
        self.resume_after = resume_after


class RefusedRequestError(ForkpointError):
    """A service found fault with a request, and always will."""
