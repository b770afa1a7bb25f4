"""The database connection, schema migration and transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from talkproof.exceptions import SetupError

SCHEMA_VERSION = "3"
_MIGRATION_LOCK = 0x74616C6B  # an arbitrary key for PostgreSQL's advisory lock
_BUSY_TIMEOUT_S = 30


class StoreUnavailableError(SetupError):
    """The database is unreachable, locked or corrupt."""


def utc_now() -> datetime:
    return datetime.now(UTC)


class Database:
    """PostgreSQL at `url`, or else SQLite in `home`. Opening it migrates the schema."""

    def __init__(self, home: Path, url: str | None) -> None:
        self._engine = _open_postgresql(url) if url else _open_sqlite(home / "talkproof.db")
        self._thread_state = threading.local()
        try:
            self._migrate_schema()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Begin a transaction, or join the one that this thread already has open.

        Raises:
            StoreUnavailableError: The database failed, other than by rejecting a value.
        """
        if outer_connection := getattr(self._thread_state, "connection", None):
            yield outer_connection
            return
        try:
            with self._engine.begin() as self._thread_state.connection:
                yield self._thread_state.connection
        except (sa.exc.IntegrityError, sa.exc.DataError):
            raise
        except sa.exc.DBAPIError as error:
            raise StoreUnavailableError(
                f"The store at {self._engine.url.set(query={})} cannot be used: {error.orig}"
            ) from error
        finally:
            self._thread_state.connection = None

    def vacuum_table(self, table: sa.Table) -> None:
        """Erase deleted rows from the table's file. On SQLite, secure_delete already has."""
        if self._engine.dialect.name == "postgresql":
            with self._engine.connect() as connection:
                autocommit = connection.execution_options(isolation_level="AUTOCOMMIT")
                autocommit.exec_driver_sql(f"VACUUM FULL {table.name}")

    def close(self) -> None:
        self._engine.dispose()

    def _migrate_schema(self) -> None:
        with self.transaction() as connection:
            if connection.dialect.name == "postgresql":
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if sa.inspect(connection).has_table("alembic_version"):
                version = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
                if version == SCHEMA_VERSION:
                    return
            from alembic import command, config, util  # slow to import, and rarely needed

            alembic_config = config.Config(attributes={"connection": connection})
            alembic_config.set_main_option("script_location", "talkproof.storage:migrations")
            try:
                command.upgrade(alembic_config, SCHEMA_VERSION)
            except util.CommandError as error:
                raise SetupError(
                    "The store belongs to a newer talkproof or to another program. "
                    "Upgrade talkproof, or use a dedicated database."
                ) from error


def store_exists(home: Path, url: str | None) -> bool:
    """Return whether a store was created, without creating one. Raises StoreUnavailableError."""
    if not url:
        return (home / "talkproof.db").is_file()
    engine = _open_postgresql(url)
    try:
        return sa.inspect(engine).has_table("alembic_version")
    except sa.exc.DBAPIError as error:
        raise StoreUnavailableError(f"The store cannot be reached: {error.orig}") from error
    finally:
        engine.dispose()


def _open_sqlite(path: Path) -> sa.Engine:
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(0o600)
    except OSError as error:
        raise SetupError(f"Cannot create {path}: {error.strerror}. Set TALKPROOF_HOME.") from error
    url = sa.URL.create("sqlite", database=str(path.resolve()))
    engine = sa.create_engine(url, connect_args={"timeout": _BUSY_TIMEOUT_S}, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure_connection(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")
        # Overwrite deleted rows. The write-ahead log stays off, since it would keep copies.
        connection.execute("PRAGMA secure_delete = ON")

    @sa.event.listens_for(engine, "begin")
    def acquire_write_lock(connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine


def _open_postgresql(url: str) -> sa.Engine:
    try:
        parsed_url = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed_url = None
    if parsed_url is None or parsed_url.get_backend_name() not in ("postgres", "postgresql"):
        raise SetupError("The database URL must look like postgresql://user:password@host/name.")
    try:
        return sa.create_engine(
            parsed_url.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 10, "client_encoding": "utf8"},
            hide_parameters=True,
            pool_pre_ping=True,
        )
    except ImportError as error:
        raise SetupError("PostgreSQL needs the extra: pip install '.[postgres]'.") from error
