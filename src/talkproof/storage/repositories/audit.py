"""The audit log of every decision and every change to the enrollments."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from talkproof.storage.database import Database, utc_now
from talkproof.storage.schema import audit

RETENTION = timedelta(days=90)
_EXPIRY_BATCH_SIZE = 500  # a login must not wait for a large backlog


@dataclass(frozen=True)
class AuditEntry:
    id: int
    at: datetime
    action: str
    person: str | None
    outcome: str
    details: dict[str, Any]


def insert_entry(
    connection: sa.Connection, action: str, person: str | None, outcome: str, **details: object
) -> None:
    """Insert an entry in the caller's transaction, so that it commits with the audited change."""
    entry = {"at": utc_now(), "action": action, "person": person, "outcome": outcome}
    connection.execute(audit.insert(), entry | {"details": details})
    _delete_expired_entries(connection)


def _delete_expired_entries(connection: sa.Connection) -> None:
    expired = sa.select(audit.c.id).where(audit.c.at < utc_now() - RETENTION).order_by(audit.c.at)
    batch = expired.limit(_EXPIRY_BATCH_SIZE).with_for_update(skip_locked=True)
    connection.execute(audit.delete().where(audit.c.id.in_(batch)))


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_entry(self, action: str, person: str | None, outcome: str, **details: object) -> None:
        with self._database.transaction() as connection:
            insert_entry(connection, action, person, outcome, **details)

    def list_entries(
        self, person: str | None = None, *, before: int | None = None, limit: int | None = None
    ) -> list[AuditEntry]:
        """Return entries, newest first. `before` is the last id of the previous page."""
        query = audit.select().order_by(audit.c.id.desc()).limit(limit)
        query = query.where(audit.c.at >= utc_now() - RETENTION)
        if person is not None:
            query = query.where(audit.c.person == person)
        if before is not None:
            query = query.where(audit.c.id < before)
        with self._database.transaction() as connection:
            _delete_expired_entries(connection)
            return [AuditEntry(*row) for row in connection.execute(query)]
