"""The ledger's tables. Rows are only ever added."""

import sqlalchemy as sa

FORMAT_VERSION = 2
"""Version 1 had only the promotions."""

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
ATTEMPTS = sa.Table(
    "forkpoint_attempts",
    SCHEMA,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("promotion", sa.ForeignKey(PROMOTIONS.c.id), unique=True),
    sa.Column("name", sa.String(64), nullable=False),
    sa.Column("alias", sa.String(64), nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("made_at", sa.String(32), nullable=False),
    sa.Column("made_by", sa.String(256), nullable=False),
    sa.Column("grounds", sa.Text, nullable=False),
)
REVIEWS = sa.Table(
    "forkpoint_reviews",
    SCHEMA,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.String(64), nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("bundle_hash", sa.String(64), nullable=False),
    sa.Column("region", sa.Integer, nullable=False),
    sa.Column("verdict", sa.String(16), nullable=False),
    sa.Column("reviewer", sa.String(256), nullable=False),
    sa.Column("note", sa.Text, nullable=False),
    sa.Column("made_at", sa.String(32), nullable=False),
    sa.Column("made_by", sa.String(256), nullable=False),
)
