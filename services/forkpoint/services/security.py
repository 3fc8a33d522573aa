"""Who may talk to a listener: the token, TLS, and where it may listen."""

import hmac
import ipaddress
import ssl
from pathlib import Path

from forkpoint.base.errors import ForkpointError
from forkpoint.registry.settings import Settings

LOOPBACK = "127.0.0.1"


class Security:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.token = settings, settings.secret()
        self.header = f"Bearer {self.token}"
        if bool(settings.tls_cert) != bool(settings.tls_key) or (settings.tls_client_ca and not settings.tls_cert):
            raise ForkpointError("TLS needs both FORKPOINT_TLS_CERT and FORKPOINT_TLS_KEY")
        self.trusted: Path | None = settings.tls_ca or settings.tls_cert
        """As a client. None means that it does not use TLS."""
        self.server_context()

    def admits(self, header: str | bytes | None) -> bool:
        given = header.encode(errors="replace") if isinstance(header, str) else header or b""
        return given[:7].lower() == b"bearer " and hmac.compare_digest(given[7:].strip(), self.token.encode())

    @property
    def host(self) -> str:
        """To listen on."""
        if not self.settings.tls_cert:
            self._require_private(self.settings.host, "listen on", "FORKPOINT_TLS_CERT and FORKPOINT_TLS_KEY")
        return self.settings.host

    def address(self, port: int) -> str:
        """Of a listener on this machine."""
        return joined(LOOPBACK if self.settings.host in ("0.0.0.0", "::") else self.settings.host, port)

    def check_peer(self, host: str) -> None:
        if not self.trusted:
            self._require_private(host, "send the token and patients' data to", "FORKPOINT_TLS_CA")

    def server_context(self) -> ssl.SSLContext | None:
        settings = self.settings
        if not settings.tls_cert:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
            if settings.tls_client_ca:
                context.load_verify_locations(settings.tls_client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            raise ForkpointError(f"the files that FORKPOINT_TLS_* name cannot be used: {error}") from None
        return context

    def _require_private(self, host: str, action: str, remedy: str) -> None:
        if not (is_loopback(host) or self.settings.allow_plaintext):
            raise ForkpointError(
                f"Forkpoint will not {action} {host} without TLS; set {remedy}, or FORKPOINT_ALLOW_PLAINTEXT=true"
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
