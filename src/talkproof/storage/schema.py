"""The current tables. Their names and column names are part of the stored format."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Float,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)


class UtcDateTime(TypeDecorator[datetime]):
    """An aware datetime, stored as naive UTC, which both databases preserve exactly."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def _create_person_foreign_key() -> ForeignKey:
    return ForeignKey("people.name", ondelete="CASCADE")


metadata = MetaData()

vault = Table(
    "vault",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("key_id", Text),
    Column("generation", BigInteger, nullable=False),
)
"""One row: the id of the current encryption key, and a counter of template changes."""

people = Table(
    "people",
    metadata,
    Column("name", Text, primary_key=True),
    Column("enrolled_at", UtcDateTime, nullable=False),
)

templates = Table(
    "templates",
    metadata,
    Column("person", Text, _create_person_foreign_key(), primary_key=True),
    Column("cue", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("key_id", Text, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
)

challenges = Table(
    "challenges",
    metadata,
    Column("id", Text, primary_key=True),
    Column("person", Text, _create_person_foreign_key(), nullable=False, index=True),
    Column("prompt", Text, nullable=False),
    Column("issued_at", UtcDateTime, nullable=False),
    Column("expires_at", UtcDateTime, nullable=False, index=True),
    Column("used", Boolean, nullable=False),
    Column("passed", Boolean, nullable=False),
    Column("language", Text, nullable=False, server_default="en"),
)

thresholds = Table(
    "thresholds",
    metadata,
    Column("model", Text, primary_key=True),
    Column("value", Float, nullable=False),
    Column("source", Text, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("at", UtcDateTime, nullable=False, index=True),
    Column("action", Text, nullable=False),
    Column("person", Text, index=True),
    Column("outcome", Text, nullable=False),
    Column("details", JSON, nullable=False),
)

api_keys = Table("api_keys", metadata, Column("digest", Text, primary_key=True))

links = Table(
    "links",
    metadata,
    Column("id", Text, primary_key=True),
    Column("token_digest", Text, nullable=False, unique=True),
    Column("person", Text, nullable=False, index=True),
    Column("terms", JSON, nullable=False),
    Column("progress", JSON, nullable=False),
    Column("expires_at", UtcDateTime, nullable=False, index=True),
    Column("sealed", LargeBinary),
)
