import pytest
import sqlalchemy as sa

from talkproof import SetupError
from talkproof.storage.database import Database
from talkproof.storage.encryption import Key
from talkproof.storage.schema import templates
from tests.storage.helpers import assert_templates_equal, create_templates, open_store


def test_template_copied_to_another_person_fails_authentication(store):
    store.people.add_person("eve", create_templates(1))
    with store.database.transaction() as connection:
        query = sa.select(templates.c.sealed).filter_by(person="eve", cue="face")
        update = templates.update().filter_by(person="ada", cue="face")
        connection.execute(update.values(sealed=connection.scalar(query)))
    with pytest.raises(SetupError, match="changed or moved"):
        store.people.get_templates("ada")


def test_missing_or_wrong_key_raises_and_is_not_replaced(store, location, monkeypatch):
    key_path = store.home / "key"
    assert key_path.stat().st_mode & 0o777 == 0o600
    key = key_path.read_text()
    key_path.unlink()
    with open_store(*location) as reopened, pytest.raises(SetupError, match="missing"):
        reopened.people.add_person("bob", create_templates(1))
    assert not key_path.exists()
    messages = {Key.generate().to_base64(): "not the one", "password": "base64", "": "base64"}
    for wrong_key, message in messages.items():
        monkeypatch.setenv("TALKPROOF_KEY", wrong_key)
        with open_store(*location) as reopened, pytest.raises(SetupError, match=message):
            reopened.people.get_templates("ada")
    monkeypatch.setenv("TALKPROOF_KEY", key)
    with open_store(*location) as reopened:
        assert_templates_equal(reopened, "ada", 0)


def test_world_readable_key_file_is_rejected(store):
    (store.home / "key").chmod(0o644)
    with pytest.raises(SetupError, match="chmod 600"):
        store.people.add_person("bob", create_templates(1))


def test_key_file_rotation_applies_to_open_store(store, location, monkeypatch):
    old_key = (store.home / "key").read_text()
    assert_templates_equal(store, "ada", 0)
    with open_store(*location) as other_store:
        assert other_store.people.rotate_key() == 2
    assert_templates_equal(store, "ada", 0)
    assert old_key.strip() not in (store.home / "key").read_text()
    monkeypatch.setenv("TALKPROOF_KEY", old_key)
    with open_store(*location) as stale_store, pytest.raises(SetupError):
        stale_store.people.get_templates("ada")


def test_configured_key_rotation(store, location, monkeypatch):
    old_key, new_key = (store.home / "key").read_text().strip(), Key.generate().to_base64()
    monkeypatch.setenv("TALKPROOF_KEY", f"{new_key},{old_key}")
    with open_store(*location) as reopened:
        reopened.people.rotate_key()
    monkeypatch.setenv("TALKPROOF_KEY", new_key)
    with open_store(*location) as reopened:
        assert_templates_equal(reopened, "ada", 0)


def test_rotating_another_database_preserves_shared_key(store, tmp_path, monkeypatch):
    monkeypatch.setattr("talkproof.storage.store.Database", lambda *_: Database(tmp_path, None))
    key = (store.home / "key").read_text()
    with open_store(store.home) as other_store:
        with pytest.raises(SetupError, match="right one"):
            other_store.people.rotate_key()
        other_store.people.add_person("bob", create_templates(1))
        other_store.people.rotate_key()
    assert [path.read_text() for path in store.home.glob("key.retired-*")] == [key]
