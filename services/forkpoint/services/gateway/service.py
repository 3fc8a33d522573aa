"""The gateway as a process."""

import asyncio
import socket
import threading
from contextlib import closing, suppress

import redis
import uvicorn
import uvloop
from prometheus_client import REGISTRY
from starlette.types import ASGIApp

from forkpoint.alerting.messages import Feed
from forkpoint.feeds.codes import Codes
from forkpoint.registry.models import Registry
from forkpoint.services.alerts.keys import LIVE, connect, explained
from forkpoint.services.gateway.alert_book import AlertBook
from forkpoint.services.gateway.api import News, api
from forkpoint.services.gateway.app import application
from forkpoint.services.gateway.board import Board
from forkpoint.services.gateway.cds_hooks import cds_hooks
from forkpoint.services.gateway.config import gateway_config
from forkpoint.services.gateway.fhir_api import fhir_api
from forkpoint.services.gateway.gauges import WardGauges
from forkpoint.services.gateway.intake import Intake
from forkpoint.services.gateway.mllp import MllpListener
from forkpoint.services.gateway.sampling import Sampler
from forkpoint.services.gateway.webhooks import Courier
from forkpoint.services.lifetime import repeat
from forkpoint.services.logs import log
from forkpoint.services.ports import Ports, listening
from forkpoint.services.rpc.remote import Addresses, RemoteDecider
from forkpoint.services.security import Security, joined

DEADLINE_SECONDS, GRACE_SECONDS, SAMPLE_SECONDS = 2, 2, 5
MOST_CONNECTIONS = 1000


def serve(registry: Registry, url: str, ports: Ports, stop: threading.Event, *, simulated: bool) -> None:
    settings, security = registry.settings, Security(registry.settings)
    config, feed = gateway_config(settings), Feed("simulated" if simulated else LIVE, simulated)
    codes = Codes(config.map)
    with (
        listening("the gateway", security.host, ports.gateway) as web,
        listening("MLLP", security.host, ports.mllp) as hl7,
        closing(connect(url, settings)) as client,
        closing(RemoteDecider(Addresses.of(security, ports), security, DEADLINE_SECONDS)) as decider,
    ):
        board, book, intake, news = (
            Board(client, decider, feed),
            AlertBook(client, feed),
            Intake(client, url, feed),
            News(),
        )
        with explained(url):
            couriers = {hook.name: Courier(hook, client, feed, security, stop) for hook in config.webhooks}
        sampler, expected = Sampler(client, registry, board), [f"hl7:{it.application}" for it in config.senders]
        REGISTRY.register(WardGauges(board, sampler, couriers, expected))
        repeat("sampling for drift", SAMPLE_SECONDS, sampler.update, stop)
        repeat("reading alerts", 0, book.wait_for_news, stop)
        deliveries = [repeat(f"the webhook {name}", 0, it.deliver, stop) for name, it in couriers.items()]
        app = application(
            [api(client, board, book, news), cds_hooks(board, book, intake), fhir_api(intake, codes, config)], security
        )
        log.info("the gateway is on %s, and MLLP on %s", *(joined(*it.getsockname()[:2]) for it in (web, hl7)))
        uvloop.run(_listen(app, MllpListener(intake, codes, config), web, hl7, security, book, news, stop))
        for thread, courier in zip(deliveries, couriers.values(), strict=True):
            thread.join()
            with suppress(redis.RedisError):
                courier.release()


async def _listen(
    app: ASGIApp,
    listener: MllpListener,
    web: socket.socket,
    hl7: socket.socket,
    security: Security,
    book: AlertBook,
    news: News,
    stop: threading.Event,
) -> None:
    loop, quiet = (
        asyncio.get_running_loop(),
        {"log_config": None, "log_level": "critical", "access_log": False, "server_header": False},
    )
    book.on_news = lambda: stop.is_set() or loop.call_soon_threadsafe(news.announce)
    limits = {
        "limit_concurrency": MOST_CONNECTIONS,
        "timeout_graceful_shutdown": GRACE_SECONDS,
        "timeout_keep_alive": 75,
    }
    config = uvicorn.Config(app, http="httptools", ws="none", lifespan="off", proxy_headers=False, **quiet, **limits)  # type: ignore[arg-type]
    config.load()
    config.ssl = security.server_context()
    server = uvicorn.Server(config)
    # It would take over the signals, which belong to the whole process.
    server.capture_signals = suppress  # type: ignore[method-assign, assignment]
    for listening_socket in (web, hl7):
        listening_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    mllp = await asyncio.start_server(listener.serve, sock=hl7, ssl=security.server_context())
    serving = asyncio.create_task(server.serve([web]))
    await asyncio.to_thread(stop.wait)
    mllp.close()
    server.should_exit = news.is_over = True
    news.announce()
    await serving
    listener.close()
