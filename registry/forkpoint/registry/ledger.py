"""The append-only record of promotions and reviews. Services follow it, and MLflow's aliases only mirror it.

MLflow cannot compare and set. Here each promotion takes the next revision of its alias, and a unique key refuses a
second promotion from the same revision.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from forkpoint.base.errors import ForkpointError, RetryError, require_format
from forkpoint.registry.history import Change, Grounds, History, Review, Verdict
from forkpoint.registry.ledger_tables import ATTEMPTS, FORMAT, FORMAT_VERSION, PROMOTIONS, REVIEWS, SCHEMA
from forkpoint.registry.references import Alias, Version
from forkpoint.registry.settings import Settings, account

CONNECT_SECONDS = 5
SIZES = sa.select(
    *(sa.select(sa.func.count()).select_from(it).scalar_subquery() for it in (PROMOTIONS, ATTEMPTS, REVIEWS))
)


class Ledger:
    def __init__(self, settings: Settings) -> None:
        folder = settings.registry_folder()
        try:
            url = sa.make_url(settings.ledger_url or sa.URL.create("sqlite", database=str(folder / "ledger.db")))
            patience = {"connect_timeout": CONNECT_SECONDS} if url.get_backend_name() == "postgresql" else {}
            self._engine = sa.create_engine(url, pool_pre_ping=True, pool_size=1, connect_args=patience)
        except (sa.exc.ArgumentError, ValueError, TypeError):
            raise ForkpointError("FORKPOINT_LEDGER_URL is not an SQLAlchemy URL of a file or a server") from None
        except ImportError as error:
            raise ForkpointError(f"FORKPOINT_LEDGER_URL cannot be used: {error}") from None
        with FileLock(folder / "ledger.lock"), self._transaction() as connection:
            if connection.dialect.name == "postgresql":
                # Homes on other machines do not share that file lock.
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(7460)))
            FORMAT.create(connection, checkfirst=True)
            found = connection.scalar(sa.select(sa.func.max(FORMAT.c.version)))
            require_format("the promotion ledger", found or 1, FORMAT_VERSION)
            if found != FORMAT_VERSION:
                SCHEMA.create_all(connection)
                connection.execute(FORMAT.delete())
                connection.execute(FORMAT.insert().values(version=FORMAT_VERSION))
        self._read: tuple[object, History] = (None, History([], [], []))

    def history(self) -> History:
        """It is read again only if it has grown."""
        with self._transaction() as connection:
            if (sizes := tuple(connection.execute(SIZES).one())) != self._read[0]:
                self._read = sizes, _history(connection)
        return self._read[1]

    def move(
        self, alias: Alias, version: Version | None, bundle_hash: str, replacing: Change | None, grounds: Grounds
    ) -> None:
        """Record a change, unless the alias has moved on from `replacing`."""
        target, (at, by) = {**alias._asdict(), "version": version.number if version else 0}, _stamp()
        revision = replacing.revision + 1 if replacing else 1
        row = target | {"revision": revision, "bundle_hash": bundle_hash, "promoted_at": at, "promoted_by": by}
        with self._transaction() as connection:
            try:
                promotion = connection.execute(PROMOTIONS.insert().values(row)).inserted_primary_key
            except sa.exc.IntegrityError:
                raise ForkpointError(f"someone else moved {alias} just now, so nothing was changed") from None
            attempt = {"made_at": at, "made_by": by, "grounds": grounds.model_dump_json()}
            connection.execute(ATTEMPTS.insert().values(**target, **attempt, promotion=promotion and promotion[0]))

    def refuse(self, alias: Alias, version: Version, grounds: Grounds) -> None:
        at, by = _stamp()
        row = {"version": version.number, "made_at": at, "made_by": by, "grounds": grounds.model_dump_json()}
        with self._transaction() as connection:
            connection.execute(ATTEMPTS.insert().values(**alias._asdict(), **row))

    def review(
        self, version: Version, bundle_hash: str, regions: Sequence[int], verdict: Verdict, reviewer: str, note: str
    ) -> None:
        at, by = _stamp()
        row = {
            "name": version.name,
            "version": version.number,
            "bundle_hash": bundle_hash,
            "made_at": at,
            "made_by": by,
        }
        row |= {"verdict": verdict, "reviewer": reviewer, "note": note}
        with self._transaction() as connection:
            connection.execute(REVIEWS.insert(), [row | {"region": region} for region in regions])

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).splitlines()[0]
            raise RetryError(f"the promotion ledger cannot be used: {cause}") from None


def _history(connection: sa.Connection) -> History:
    def rows(query: sa.Select[Any], table: sa.Table) -> Sequence[sa.Row[Any]]:
        return connection.execute(query.order_by(table.c.id)).all()

    def change(row: sa.Row[Any], at: str, by: str, *settled: Any) -> Change:
        version = Version(row.name, row.version) if row.version else None
        return Change(
            at, by, Alias(row.name, row.alias), version, Grounds.model_validate_json(row.grounds or "{}"), *settled
        )

    moved = rows(sa.select(PROMOTIONS, ATTEMPTS.c.grounds).outerjoin(ATTEMPTS), PROMOTIONS)
    refused = rows(sa.select(ATTEMPTS).where(ATTEMPTS.c.promotion.is_(None)), ATTEMPTS)
    return History(
        [change(row, row.promoted_at, row.promoted_by, row.revision, row.bundle_hash) for row in moved],
        [change(row, row.made_at, row.made_by) for row in refused],
        [
            Review(
                row.made_at,
                row.made_by,
                Version(row.name, row.version),
                row.bundle_hash,
                row.region,
                row.verdict,
                row.reviewer,
                row.note,
            )
            for row in rows(sa.select(REVIEWS), REVIEWS)
        ],
    )


def _stamp() -> tuple[str, str]:
    return datetime.now(UTC).isoformat(timespec="milliseconds"), account()
