import pytest

from talkproof.storage.repositories.links import LinkConfig, LinkProgress, UnknownLinkError
from talkproof.storage.schema import links

CONFIG = LinkConfig("enroll", "order-7", None, 3, False)


def test_link_is_stored_under_released_keys(store):
    link, token = store.links.create_link("bob", CONFIG, 60)
    with store.links.edit_link(token=token) as edited:
        assert edited == link and edited.is_open
        edited.progress = LinkProgress("pending", 2, 1, None, "abc")
        edited.encrypted_features = b"ciphertext"
    with store.database.transaction() as connection:
        row = connection.execute(links.select()).one()
    assert row.sealed == b"ciphertext"
    assert row.terms == {
        "purpose": "enroll",
        "reference": "order-7",
        "return_url": None,
        "most_prompts": 3,
        "replace": False,
        "language": "en",
        "read_first": False,
    }
    assert row.progress == {
        "status": "pending",
        "drawn": 2,
        "kept": 1,
        "prompt": None,
        "judging": "abc",
        "result": None,
        "hint": None,
    }


def test_edit_is_discarded_on_exception(store):
    link, token = store.links.create_link("bob", CONFIG, 60)
    with pytest.raises(ValueError), store.links.edit_link(token=token) as edited:
        edited.progress.status = "complete"
        raise ValueError
    with store.links.edit_link(link_id=link.id) as reloaded:
        assert reloaded == link


def test_link_id_is_not_a_valid_token(store):
    link, token = store.links.create_link("bob", CONFIG, 60)
    assert store.links.is_valid_token(token) and not store.links.is_valid_token(link.id)
    with pytest.raises(UnknownLinkError), store.links.edit_link(token=link.id):
        pass
