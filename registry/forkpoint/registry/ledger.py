"""The append-only record of promotions. Services follow it, and MLflow's aliases only mirror it.

MLflow cannot compare and set. Here each promotion takes the next revision of its alias, and a unique key refuses a
second promotion from the same revision.
"""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa
from filelock import FileLock

from forkpoint.base.errors import ForkpointError, require_format
from forkpoint.registry.references import Alias, Version
from forkpoint.registry.settings import Settings

FORMAT_VERSION = 1

SCHEMA = sa.MetaData()
FORMAT = sa.Table("forkpoint_format", SCHEMA, sa.Column("version", sa.Integer, primary_key=True, autoincrement=False))
PROMOTIONS = sa.Table(
    "forkpoint_promotions",
    SCHEMA,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.String(64), nullable=False),
    sa.Column("alias", sa.String(64), nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("bundle_hash", sa.String(64), nullable=False),
    sa.Column("promoted_at", sa.String(32), nullable=False),
    sa.Column("promoted_by", sa.String(256), nullable=False),
    sa.UniqueConstraint("name", "alias", "revision"),
)


class Promotion(NamedTuple):
    revision: int
    version: Version
    bundle_hash: str


class Ledger:
    def __init__(self, settings: Settings) -> None:
        folder = settings.registry_folder()
        try:
            url = settings.ledger_url or sa.URL.create("sqlite", database=str(folder / "ledger.db"))
            self._engine = sa.create_engine(url, poolclass=sa.NullPool)
        except (sa.exc.ArgumentError, ValueError):
            raise ForkpointError("FORKPOINT_LEDGER_URL is not an SQLAlchemy URL") from None
        except ImportError as error:
            raise ForkpointError(f"FORKPOINT_LEDGER_URL cannot be used: {error}") from None
        with FileLock(folder / "ledger.lock"), self._transaction() as connection:
            SCHEMA.create_all(connection)
            if (found := connection.scalar(sa.select(FORMAT.c.version))) is None:
                connection.execute(FORMAT.insert().values(version=FORMAT_VERSION))
            else:
                require_format("the promotion ledger", found, FORMAT_VERSION)

    def current(self) -> dict[Alias, Promotion]:
        """Every alias's last promotion, with the most recent at the end."""
        last = sa.select(sa.func.max(PROMOTIONS.c.id)).group_by(PROMOTIONS.c.name, PROMOTIONS.c.alias)
        with self._transaction() as connection:
            rows = connection.execute(sa.select(PROMOTIONS).where(PROMOTIONS.c.id.in_(last)).order_by(PROMOTIONS.c.id))
            return {
                Alias(row.name, row.alias): Promotion(row.revision, Version(row.name, row.version), row.bundle_hash)
                for row in rows
            }

    def history(self, alias: Alias) -> list[Version]:
        """The versions that have had this alias, newest first."""
        query = sa.select(PROMOTIONS.c.version).filter_by(**alias._asdict()).order_by(PROMOTIONS.c.revision.desc())
        with self._transaction() as connection:
            return [Version(alias.name, number) for number in connection.scalars(query)]

    def promoted_hash(self, version: Version) -> str | None:
        """What this version held when it was promoted, if it ever was."""
        query = sa.select(PROMOTIONS.c.bundle_hash).filter_by(name=version.name, version=version.number).limit(1)
        with self._transaction() as connection:
            found: str | None = connection.scalar(query)
        return found

    def append(self, alias: Alias, version: Version, bundle_hash: str, replacing: Promotion | None) -> None:
        """Record a promotion, unless the alias has moved on from `replacing`."""
        row = {
            **alias._asdict(),
            "revision": replacing.revision + 1 if replacing else 1,
            "version": version.number,
            "bundle_hash": bundle_hash,
            "promoted_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "promoted_by": _user(),
        }
        with self._transaction() as connection:
            try:
                connection.execute(PROMOTIONS.insert().values(row))
            except sa.exc.IntegrityError:
                raise ForkpointError(
                    f"someone else moved {alias.name}@{alias.alias} just now, so {version} was not promoted"
                ) from None

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            raise ForkpointError(f"the promotion ledger cannot be used: {str(error.orig).splitlines()[0]}") from None


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
