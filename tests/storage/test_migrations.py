"""Version 2 to the current version, on each real database."""

from datetime import timedelta

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from talkproof.storage import database, schema
from talkproof.storage.repositories.api_keys import hash_secret
from tests.storage.helpers import assert_templates_equal, create_templates, open_store


def test_open_challenge_and_link_become_english(location, monkeypatch):
    now = database.utc_now()
    common = {"id": "ab12", "person": "ada", "expires_at": now + timedelta(minutes=2)}
    challenge = {"prompt": "some words", "issued_at": now, "used": False, "passed": False}
    terms = {"purpose": "verify", "reference": None, "return_url": None, "most_prompts": 3}
    link = {"terms": terms | {"replace": False}, "progress": {}, "token_digest": hash_secret("t")}
    with monkeypatch.context() as patch:
        patch.setattr(database, "SCHEMA_VERSION", "2")
        with open_store(*location) as store, store.database.transaction() as connection:
            assert "language" not in {
                column["name"] for column in sa.inspect(connection).get_columns("challenges")
            }
            store.people.add_person("ada", create_templates(0))
            connection.execute(schema.challenges.insert(), common | challenge)
            connection.execute(schema.links.insert(), common | link)

    with open_store(*location) as store:
        with store.database.transaction() as connection:
            assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        assert_templates_equal(store, "ada", 0)
        consumed = store.challenges.consume_challenge("ab12", "ada")
        assert (consumed.prompt, consumed.language) == ("some words", "en")
        with store.links.edit_link(token="t") as stored:
            assert stored.is_open and stored.config.language == "en"
        issued = store.challenges.issue_challenge("ada", "4 7 0", language="pl")
        assert store.challenges.find_open_language(issued.id, "ada") == "pl"
        assert store.challenges.consume_challenge(issued.id, "ada") == issued
        assert store.challenges.find_open_language(issued.id, "ada") is None
