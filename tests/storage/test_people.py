import numpy as np
import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from talkproof.exceptions import InvalidNameError, PersonExistsError, UnknownPersonError
from talkproof.identity.matcher import Template
from talkproof.storage import schema
from talkproof.storage.repositories.people import normalize_name
from tests.storage.helpers import assert_templates_equal, create_templates, open_store


def test_overwriting_person_requires_replace(store):
    with pytest.raises(PersonExistsError):
        store.people.add_person("ada", create_templates(1))
    assert_templates_equal(store, "ada", 0)
    store.people.add_person("ada", create_templates(1), replace=True)
    assert_templates_equal(store, "ada", 1)


def test_pagination_returns_every_name_verbatim(store):
    names = ["'; DROP TABLE people; --", "<b>%_\\</b>", "Ada", "李"]
    for name in names:
        store.people.add_person(name, create_templates(1))
    first_page = store.people.list_people(limit=2)
    second_page = store.people.list_people(after=first_page[-1].name)
    assert sorted(person.name for person in first_page + second_page) == sorted([*names, "ada"])


@given(st.text(max_size=250))
def test_accepted_name_is_normalized_and_encodable(text):
    try:
        name = normalize_name(text)
    except InvalidNameError:
        return
    assert normalize_name(name) == name and "\0" not in name and name.encode()


def test_normalize_name_composes_accents():
    assert normalize_name("Zoe\u0308") == "Zoë"


@pytest.mark.parametrize("name", ["ada\u00a0", "", "..", "a\0b", "a" * 201])
def test_invalid_name_is_rejected(name):
    with pytest.raises(InvalidNameError):
        normalize_name(name)


def test_sqlite_files_contain_no_plaintext_or_deleted_template(tmp_path):
    def read_files():
        return b"".join(path.read_bytes() for path in tmp_path.iterdir())

    with open_store(tmp_path) as store:
        store.people.add_person("ada", create_templates(0))
        with store.database.transaction() as connection:
            ciphertexts = connection.scalars(sa.select(schema.templates.c.sealed)).all()
        fragments = [c[i : i + 16] for c in ciphertexts for i in range(0, len(c) - 16, 500)]
        assert create_templates(0)["face"].values.tobytes()[:16] not in read_files()
        assert sum(fragment in read_files() for fragment in fragments) > 0.9 * len(fragments)
        store.people.delete_person("ada")
        assert not any(fragment in read_files() for fragment in fragments)
        with pytest.raises(UnknownPersonError):
            store.people.delete_person("ada")


def test_postgresql_table_file_contains_no_deleted_template(tmp_path, postgres_url):
    def read_table_file():
        with store.database.transaction() as connection:
            connection.exec_driver_sql("CHECKPOINT")
            query = "SELECT pg_read_binary_file(pg_relation_filepath('templates'))"
            return connection.scalar(sa.text(query))

    with open_store(tmp_path, postgres_url) as store:
        store.people.add_person("ada", {"face": Template("toy", np.ones(8))})
        with store.database.transaction() as connection:
            ciphertext = connection.scalar(sa.select(schema.templates.c.sealed))
        assert ciphertext in read_table_file()
        store.people.delete_person("ada")
        assert ciphertext not in read_table_file()
