from datetime import timedelta

import sqlalchemy as sa

from talkproof.storage import schema
from talkproof.storage.database import utc_now
from talkproof.storage.repositories import audit


def test_entries_expire_after_retention(store, monkeypatch):
    (entry,) = store.audit.list_entries("ada")
    assert (entry.action, entry.outcome) == ("enroll", "enrolled")
    expiry = utc_now() + audit.RETENTION + timedelta(seconds=1)
    monkeypatch.setattr(audit, "utc_now", lambda: expiry)
    assert store.audit.list_entries() == []


def test_backlog_is_erased_in_batches_and_never_listed(store):
    old = {"at": utc_now() - 2 * audit.RETENTION, "action": "a", "outcome": "b", "details": {}}
    count_query = sa.select(sa.func.count()).select_from(schema.audit).filter_by(action="a")
    with store.database.transaction() as connection:
        connection.execute(schema.audit.insert(), [old] * 1200)
    for expected_count in (700, 200, 0):
        assert "a" not in [entry.action for entry in store.audit.list_entries()]
        with store.database.transaction() as connection:
            assert connection.scalar(count_query) == expected_count
