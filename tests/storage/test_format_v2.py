"""A store written by the first release must always open, with all of its contents."""

import hashlib
import io
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from talkproof.identity.matcher import Threshold
from talkproof.storage import schema
from talkproof.storage.encryption import Key
from talkproof.storage.repositories import audit, challenges, links
from talkproof.storage.repositories.links import LinkConfig, LinkProgress, PromptProgress
from tests.storage.helpers import open_store

# These secrets belong to the fixture only.
API_KEY = "tp_Qmdn2gKMQ5IStTc20q3qe2B3dQ7fiLhctITtXXSVM4o"
VERIFY_TOKEN = "R0KASqx2YPXDjrMMXOYTyToP4IaAbuFxG3OkD3k2xH0"
ENROLL_TOKEN = "92C4RNoMCStjNj6mu_5WtPcCUpVWgUWSoiVTs2k_bbM"
CHALLENGE_ID = "7cde3b10eda76fd9f2b88e185b18be8e"
SHORTLY_AFTER_CREATION = datetime(2027, 1, 8, 10, 36, tzinfo=UTC)


@pytest.fixture
def store(tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "talkproof.db")) as connection:
        connection.executescript(Path(__file__).with_name("store_v2.sql").read_text("utf-8"))
    monkeypatch.setenv("TALKPROOF_KEY", Key(bytes(range(32))).to_base64())
    for module in (audit, challenges, links):
        monkeypatch.setattr(module, "utc_now", lambda: SHORTLY_AFTER_CREATION)
    with open_store(tmp_path) as store:
        yield store


def test_schema_is_current(store):
    with store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_templates_and_threshold(store):
    (person,) = store.people.list_people()
    assert (person.name, person.models) == ("Zoë", {"face": "toy-face", "voice": "toy-voice"})
    values = {name: t.values.tolist() for name, t in store.people.get_templates("Zoë").items()}
    assert values == {"face": [1, 2, 3], "voice": [4, 5, 6]}
    assert store.people.get_galleries()["toy-face"].names == ["Zoë"]
    assert store.thresholds.get_thresholds() == {"toy-face": Threshold(0.5, "made up")}


def test_api_key(store):
    assert store.api_keys.is_valid_key(API_KEY)
    assert store.api_keys.ensure_key() is None


def test_challenge(store):
    assert store.challenges.consume_challenge(CHALLENGE_ID, "Zoë").prompt == "some words"
    assert store.challenges.consume_challenge(CHALLENGE_ID, "Zoë") == "challenge_used"


def test_audit_entries(store):
    entries = store.audit.list_entries()
    assert [(entry.action, entry.person, entry.outcome) for entry in entries] == [
        ("verify", "Zoë", "reject"),
        ("challenge", "Zoë", "issued"),
        ("api_key", None, "created"),
        ("calibrate", None, "set"),
        ("enroll", "Zoë", "enrolled"),
    ]
    assert entries[0].details == {"reason": "wrong_voice", "scores": {"face": 0.75, "voice": None}}


def test_open_verify_link(store):
    with store.links.edit_link(token=VERIFY_TOKEN) as link:
        assert link.is_open and link.person == "Zoë"
    assert link.config == LinkConfig("verify", "order-7", "https://example.com/done", 3, False)
    prompt = PromptProgress(CHALLENGE_ID, "some words", lapses_at=1799404640.597482)
    assert link.progress == LinkProgress(prompt_count=1, prompt=prompt)


def test_incomplete_enroll_link(store):
    with store.links.edit_link(token=ENROLL_TOKEN) as link:
        assert link.is_open and link.person == "Bob"
    assert link.config == LinkConfig("enroll", None, None, 10, True)
    assert link.progress == LinkProgress("pending", 2, 1, scoring_prompt_id="ab" * 16)
    key = Key(hashlib.sha256(b"talkproof draft" + ENROLL_TOKEN.encode()).digest())
    file = io.BytesIO(key.decrypt(link.encrypted_features, link.person, link.id))
    assert [np.load(file).tolist(), np.load(file).tolist()] == [[[7, 8]], [[9, 10]]]
