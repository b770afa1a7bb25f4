"""AES-256-GCM encryption of templates, with keys from the settings or from an owner-only file."""

import base64
import hashlib
import json
import os
import secrets
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from talkproof.exceptions import SetupError

_KEY_BYTES, _NONCE_BYTES = 32, 12


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> "Key":
        return cls(secrets.token_bytes(_KEY_BYTES))

    @property
    def id(self) -> str:
        return hashlib.sha256(b"talkproof key id" + self.secret).hexdigest()[:16]

    def to_base64(self) -> str:
        return base64.urlsafe_b64encode(self.secret).decode()

    def encrypt(self, plaintext: bytes, *associated_data: str) -> bytes:
        """Return the nonce and ciphertext. `associated_data` starts with the person's name."""
        nonce, aad = secrets.token_bytes(_NONCE_BYTES), json.dumps(associated_data).encode()
        return nonce + AESGCM(self.secret).encrypt(nonce, plaintext, aad)

    def decrypt(self, encrypted: bytes, *associated_data: str) -> bytes:
        """Return the plaintext. Raises SetupError if either argument fails authentication."""
        nonce, aad = encrypted[:_NONCE_BYTES], json.dumps(associated_data).encode()
        try:
            return AESGCM(self.secret).decrypt(nonce, encrypted[_NONCE_BYTES:], aad)
        except (InvalidTag, ValueError) as error:
            raise SetupError(
                f"A template of {associated_data[0]!r} failed authentication: it was changed or "
                "moved. Restore the store from a backup, or delete and re-enroll that person."
            ) from error


class Keyring:
    """The keys in `configured_key`, or else in the file `key` in `home`.

    There is one key, except during a rotation, when the newest comes first.
    """

    def __init__(self, home: Path, configured_key: str | None) -> None:
        self._path, self._configured_key = home / "key", configured_key

    def load_keys(self) -> list[Key]:
        """Return the keys. Raises SetupError if they are malformed, unreadable or not private."""
        if self._configured_key is not None:
            return _parse_keys(self._configured_key, "TALKPROOF_KEY")
        try:
            if os.name == "posix" and self._path.stat().st_mode & 0o077:
                raise SetupError(f"Other users can access the key. Run: chmod 600 {self._path}")
            return _parse_keys(self._path.read_text("utf-8-sig", "replace"), str(self._path))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise SetupError(f"Cannot read the key at {self._path}: {error.strerror}.") from error

    def get_key(self, key_id: str) -> Key:
        """Return the key with `key_id`. Raises SetupError if there is none."""
        keys = {key.id: key for key in self.load_keys()}
        if key_id not in keys:
            raise SetupError(
                f"The store's key is {'not the one given' if keys else 'missing'}. Set "
                f"TALKPROOF_KEY to it, or restore {self._path}. Templates cannot be decrypted."
            )
        return keys[key_id]

    def get_or_create_key(self) -> Key:
        """Return the newest key, after generating and saving one if there is none."""
        if not self.load_keys():
            self._save_keys([Key.generate()])
        return self.load_keys()[0]

    def prepare_rotation(self, old_key: Key) -> Key:
        """Return the key to rotate to. A generated key is first saved together with `old_key`."""
        if self._configured_key is None:
            self._save_keys([Key.generate(), *self.load_keys()])
        if (new_key := self.load_keys()[0]) == old_key:
            raise SetupError("To rotate, set TALKPROOF_KEY to both keys, as NEW,OLD.")
        return new_key

    def retire_other_keys(self, key: Key) -> None:
        """Move the other keys to `key.retired-*`, since backups or another store may need them."""
        if self._configured_key is None:
            for old_key in set(self.load_keys()) - {key}:
                self._save_keys([old_key], f"key.retired-{old_key.id}")
            self._save_keys([key])

    def _save_keys(self, keys: Sequence[Key], filename: str = "key") -> None:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self._path.parent, delete=False) as file:
            file.writelines(f"{key.to_base64()}\n" for key in keys)
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(self._path.with_name(filename))
        if os.name == "posix":  # the rename must be durable before the database commits
            directory_fd = os.open(self._path.parent, os.O_RDONLY)
            os.fsync(directory_fd)
            os.close(directory_fd)


def _parse_keys(text: str, source: str) -> list[Key]:
    try:
        keys = [Key(base64.urlsafe_b64decode(word)) for word in text.replace(",", " ").split()]
    except ValueError:
        keys = []
    if {len(key.secret) for key in keys} != {_KEY_BYTES}:
        raise SetupError(f"{source} must hold 32 bytes in base64, as `talkproof keys new` prints.")
    return keys
