"""A running gateway, as a hospital's systems meet it."""

import http.client
import json
import socket
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from forkpoint.registry.models import Registry
from forkpoint.registry.settings import Settings
from forkpoint.services import Client
from support.feeds import ago
from support.messages import bundle_of, encounter, observation
from support.models import plain_bundle, promoted
from support.processes import eventually, up

KEY = "a key of sixteen characters or more"
SITE = """
[gateway]
senders = [{{ application = "MONITOR" }}, {{ application = "ELSEWHERE", addresses = ["127.0.0.2"] }}]
webhooks = [{{ name = "pager", url = "http://127.0.0.1:{port}/alerts", secret_file = "key" }}]
"""


class Gateway:
    def __init__(self, stack, receiver=None):
        self.stack, self.receiver, self.token = stack, receiver, stack.security.token
        self.page = f"http://127.0.0.1:{stack.ports.gateway}/"

    @contextmanager
    def opened(self, path, body=None, headers=None, method=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        sent = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"} | (headers or {})
        with closing(http.client.HTTPConnection("127.0.0.1", self.stack.ports.gateway, timeout=60)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, data, sent)
            yield connection.getresponse()

    def ask(self, path, body=None, status=200, **more):
        with self.opened(path, body, **more) as reply:
            text = reply.read()
        assert reply.status == status, text
        return json.loads(text)

    def mllp(self):
        return socket.create_connection(("127.0.0.1", self.stack.ports.mllp), timeout=60)

    def send(self, *messages):
        """Each one's acknowledgement."""
        with self.mllp() as connection:
            connection.sendall(b"".join(map(framed, messages)))
            return acknowledgements(connection, len(messages))

    def alerts(self, stay, *kinds):
        with Client(self.stack.redis_url) as client:
            found = [it for _, it in client.alerts() if it["stay_id"] == stay]
        return [it for it in found if not kinds or it["kind"] in kinds]

    def alerted(self, patient, **visit):
        self.ask("/fhir", hypotensive(patient, **visit))
        return eventually(lambda: self.alerts(patient, "entered"))[0]


def hypotensive(patient, value=58, **visit):
    readings = (observation(value, ago(minutes), patient=patient) for minutes in (3, 2, 1))
    return bundle_of(encounter(ago(120), patient=patient, **visit), *readings)


def framed(message):
    return b"\x0b" + message + b"\x1c\r"


def acknowledgements(connection, count):
    data = b""
    while data.count(b"\x1c\r") < count:
        part = connection.recv(1 << 16)
        assert part, "the gateway hung up"
        data += part
    return [it.decode().split("\r", 1)[1] for it in data.split(b"\x1c\r")[:-1]]


@contextmanager
def receiving():
    """A webhook's other end. It answers with its `statuses` in turn, and then with 204."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.received.append((self.path, self.headers, body))
            self.send_response(server.statuses.pop(0) if server.statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def running_gateway(home, bundle=None):
    promoted(Registry(Settings(home=home)), "icu", bundle or plain_bundle())
    with receiving() as receiver:
        (home / "site.toml").write_text(SITE.format(port=receiver.server_port))
        (home / "key").write_text(KEY)
        with up(home) as stack:
            yield Gateway(stack, receiver)
