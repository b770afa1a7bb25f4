"""The service's API keys, which are stored only as digests."""

import hashlib
import secrets

from talkproof.storage.database import Database
from talkproof.storage.repositories import audit
from talkproof.storage.schema import api_keys, vault


def hash_secret(secret: str) -> str:
    """Return the SHA-256 digest. Secrets are 256 random bits, so a fast hash is sufficient."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class ApiKeyRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create_key(self) -> str:
        key = f"tp_{secrets.token_urlsafe(32)}"
        with self._database.transaction() as connection:
            connection.execute(api_keys.insert(), {"digest": hash_secret(key)})
            audit.insert_entry(connection, "api_key", None, "created")
        return key

    def ensure_key(self) -> str | None:
        """Create and return a key if there is none. Concurrent replicas create only one."""
        with self._database.transaction() as connection:
            connection.execute(vault.select().with_for_update())
            return None if connection.scalar(api_keys.select().limit(1)) else self.create_key()

    def revoke_other_keys(self, key: str) -> None:
        with self._database.transaction() as connection:
            connection.execute(api_keys.delete().where(api_keys.c.digest != hash_secret(key)))
            audit.insert_entry(connection, "api_key", None, "revoked")

    def is_valid_key(self, key: str) -> bool:
        with self._database.transaction() as connection:
            return bool(connection.scalar(api_keys.select().filter_by(digest=hash_secret(key))))
