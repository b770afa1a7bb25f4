"""Enrolled people and their encrypted templates."""

import threading
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
import sqlalchemy as sa

from talkproof.exceptions import InvalidNameError, PersonExistsError, SetupError, UnknownPersonError
from talkproof.identity.matcher import Template
from talkproof.storage.database import Database, utc_now
from talkproof.storage.encryption import Key, Keyring
from talkproof.storage.repositories import audit
from talkproof.storage.schema import links, people, templates, vault
from talkproof.types import FloatArray

MAX_NAME_LENGTH = 200
_TEMPLATE_DTYPE = "<f4"


@dataclass(frozen=True)
class Person:
    """An enrollment record. `models` holds the matcher's name for each modality."""

    name: str
    enrolled_at: datetime
    models: dict[str, str]


@dataclass(frozen=True)
class Gallery:
    """All face templates of one matcher, with one row of `values` for each name."""

    names: list[str]
    values: FloatArray


def normalize_name(name: str) -> str:
    """Return `name` in Unicode NFC. Names are case-sensitive.

    Raises:
        InvalidNameError: It is empty, too long, "." or "..", or has control characters or padding.
    """
    name = unicodedata.normalize("NFC", name)
    is_invalid = any(unicodedata.category(c) in ("Cc", "Cs") for c in name) or name in (".", "..")
    if is_invalid or name != name.strip() or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InvalidNameError(
            f"A name must have 1 to {MAX_NAME_LENGTH} characters, no control characters, "
            "and no space at either end."
        )
    return name


class PersonRepository:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database, self._keyring = database, keyring
        self._get_cached_key = cache(keyring.get_key)
        self._gallery_cache: tuple[int, dict[str, Gallery]] = (-1, {})
        self._gallery_lock = threading.Lock()

    def check_key(self) -> None:
        """Raise SetupError if the store has an encryption key that is not available."""
        with self._database.transaction() as connection:
            if key_id := connection.scalar(sa.select(vault.c.key_id)):
                self._get_cached_key(key_id)

    def add_person(
        self, name: str, modality_templates: Mapping[str, Template], *, replace: bool = False
    ) -> None:
        """Store the templates of `name`. Raises PersonExistsError if enrolled, unless `replace`."""
        with self._database.transaction() as connection:
            key = self._lock_vault(connection)
            existed = connection.scalar(sa.select(people.c.name).where(people.c.name == name))
            if existed and not replace:
                raise PersonExistsError(name)
            connection.execute(people.delete().where(people.c.name == name))
            connection.execute(people.insert(), {"name": name, "enrolled_at": utc_now()})
            rows = [create_template_row(key, name, *item) for item in modality_templates.items()]
            connection.execute(templates.insert(), rows)
            models = {modality: template.model for modality, template in modality_templates.items()}
            outcome = "replaced" if existed else "enrolled"
            audit.insert_entry(connection, "enroll", name, outcome, **models)

    def delete_person(self, name: str) -> None:
        """Erase `name`, and cancel any enrollment in progress. It needs no key.

        Raises:
            UnknownPersonError: `name` is not enrolled, and has no link.
        """
        name = normalize_name(name)
        with self._database.transaction() as connection:
            # Lock the links before the vault, as an enrollment does, to avoid a deadlock.
            link_count = connection.execute(links.delete().filter_by(person=name)).rowcount
            connection.execute(vault.update().values(generation=vault.c.generation + 1))
            if not link_count + connection.execute(people.delete().filter_by(name=name)).rowcount:
                raise UnknownPersonError(name)
            audit.insert_entry(connection, "delete", name, "deleted")
        self._gallery_cache = (-1, {})
        self._database.vacuum_table(templates)

    def list_people(self, *, after: str = "", limit: int | None = None) -> list[Person]:
        """Return people sorted by name. `after` is the last name of the previous page."""
        return self._select_people(people.c.name > after, limit)

    def find_person(self, name: str) -> Person | None:
        return next(iter(self._select_people(people.c.name == normalize_name(name), 1)), None)

    def get_person(self, name: str) -> Person:
        if person := self.find_person(name):
            return person
        raise UnknownPersonError(name)

    def get_templates(self, name: str) -> dict[str, Template]:
        """Return the decrypted templates by modality. Raises UnknownPersonError."""
        with self._database.transaction() as connection:
            rows = connection.execute(templates.select().where(templates.c.person == name)).all()
        if not rows:
            raise UnknownPersonError(name)
        return {row.cue: self._decrypt_template(row) for row in rows}

    def lock_enrollment(self, name: str, expected: Mapping[str, Template]) -> bool:
        """Return whether `name` still has the `expected` templates, until the transaction ends."""
        with self._database.transaction() as connection:
            if not connection.scalar(people.select().filter_by(name=name).with_for_update()):
                return False
            current = self.get_templates(name)
        return current.keys() == expected.keys() and all(
            np.array_equal(current[key].values, expected[key].values) for key in current
        )

    def get_galleries(self) -> dict[str, Gallery]:
        """Return the galleries by matcher name, cached until any process changes a template."""
        with self._gallery_lock:
            with self._database.transaction() as connection:
                generation = connection.execute(sa.select(vault.c.generation)).scalar_one()
                if generation == (cached := self._gallery_cache)[0]:
                    return cached[1]
                rows = connection.execute(templates.select().where(templates.c.cue == "face")).all()
            galleries = {}
            for model in {row.model for row in rows}:
                model_rows = [row for row in rows if row.model == model]
                values = np.array([self._decrypt_template(row).values for row in model_rows])
                galleries[model] = Gallery([row.person for row in model_rows], values)
            self._gallery_cache = generation, galleries
            return galleries

    def rotate_key(self) -> int:
        """Re-encrypt every template under a new key, atomically. Return the template count."""
        with self._database.transaction() as connection:
            if not connection.scalar(sa.select(vault.c.key_id)):
                raise SetupError("No one has been enrolled in this store. Is it the right one?")
            new_key = self._keyring.prepare_rotation(self._lock_vault(connection))
            rows = connection.execute(templates.select()).all()
            new_rows = [
                create_template_row(new_key, row.person, row.cue, self._decrypt_template(row))
                for row in rows
            ]
            if new_rows:
                connection.execute(templates.delete())
                connection.execute(templates.insert(), new_rows)
            connection.execute(vault.update().values(key_id=new_key.id))
            audit.insert_entry(connection, "rotate_key", None, "rotated", templates=len(rows))
        with self._database.transaction() as connection:
            self._keyring.retire_other_keys(self._lock_vault(connection))
        return len(rows)

    def _lock_vault(self, connection: sa.Connection) -> Key:
        """Lock the vault row, invalidate cached galleries, and return the current key."""
        statement = vault.update().values(generation=vault.c.generation + 1)
        if key_id := connection.scalar(statement.returning(vault.c.key_id)):
            return self._keyring.get_key(key_id)
        key = self._keyring.get_or_create_key()
        connection.execute(vault.update().values(key_id=key.id))
        return key

    def _decrypt_template(self, row: sa.Row[Any]) -> Template:
        plaintext = self._get_cached_key(row.key_id).decrypt(
            row.sealed, row.person, row.cue, row.model
        )
        return Template(row.model, np.frombuffer(plaintext, _TEMPLATE_DTYPE))

    def _select_people(self, condition: sa.ColumnElement[bool], limit: int | None) -> list[Person]:
        selected = people.select().where(condition).order_by(people.c.name).limit(limit).subquery()
        query = sa.select(selected, templates.c.cue, templates.c.model).join_from(
            selected, templates
        )
        records: dict[str, Person] = {}
        with self._database.transaction() as connection:
            for row in connection.execute(query.order_by(selected.c.name, "cue")):
                person = records.setdefault(row.name, Person(row.name, row.enrolled_at, {}))
                person.models[row.cue] = row.model
        return list(records.values())


def create_template_row(
    key: Key, name: str, modality: str, template: Template
) -> dict[str, str | bytes]:
    """Encrypt `template`, bound to its person, modality and matcher, as a row of `templates`."""
    row = {"person": name, "cue": modality, "model": template.model}
    plaintext = np.asarray(template.values, _TEMPLATE_DTYPE).tobytes()
    return {
        **row,
        "key_id": key.id,
        "sealed": key.encrypt(plaintext, name, modality, template.model),
    }
