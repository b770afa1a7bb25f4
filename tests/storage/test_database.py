import multiprocessing
import os
import sqlite3
from contextlib import closing
from itertools import count

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from talkproof import SetupError
from talkproof.storage import schema
from talkproof.storage.database import StoreUnavailableError
from talkproof.storage.repositories import audit
from tests.storage.helpers import assert_templates_equal, create_templates, open_store


def test_migrations_create_current_schema(store):
    with store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def enroll_people(location, prefix, crash_index=None):
    call_indices, insert_entry = count(), audit.insert_entry

    def insert_or_crash(*args, **kwargs):
        if next(call_indices) == crash_index:
            os._exit(9)  # the templates are written, and the transaction is still open
        insert_entry(*args, **kwargs)

    audit.insert_entry = insert_or_crash
    with open_store(*location) as store:
        for index in range(10):
            store.people.add_person(f"{prefix}-{index}", create_templates(index))


@pytest.mark.slow
def test_concurrent_and_crashing_writers_lose_no_committed_data(location):
    context = multiprocessing.get_context("spawn")
    writers = [
        context.Process(target=enroll_people, args=(location, *args))
        for args in (["a"], ["b"], ["c", 4])
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join(60)
    assert [writer.exitcode for writer in writers] == [0, 0, 9]
    with open_store(*location) as store:
        names = [person.name for person in store.people.list_people()]
        assert len(names) == len(store.audit.list_entries()) == 24
        for name in names:
            assert_templates_equal(store, name, int(name[2:]))


def test_newer_schema_version_is_rejected(tmp_path):
    with open_store(tmp_path):
        pass
    with closing(sqlite3.connect(tmp_path / "talkproof.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(SetupError, match="newer talkproof"):
        open_store(tmp_path)


def test_corrupt_database_is_unavailable(tmp_path):
    (tmp_path / "talkproof.db").write_text("not a database" * 99)
    with pytest.raises(StoreUnavailableError, match="cannot be used"):
        open_store(tmp_path)


def test_connection_error_hides_password(tmp_path):
    url = f"postgresql://user:hunter2@/none?host={tmp_path}/missing&password=hunter2"
    with pytest.raises(StoreUnavailableError) as raised:
        open_store(tmp_path, url)
    assert "hunter2" not in str(raised.value)
