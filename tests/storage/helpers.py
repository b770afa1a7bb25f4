"""Synthetic templates, and a store that closes itself."""

from contextlib import closing

import numpy as np

from talkproof.config import load_settings
from talkproof.identity.matcher import Template
from talkproof.storage.store import Store


def open_store(home, database_url=None):
    return closing(Store(load_settings(home, database_url)))


def create_templates(seed):
    rng = np.random.default_rng(seed)
    return {name: Template(f"toy-{name}", rng.random(2000, "f4")) for name in ("face", "voice")}


def assert_templates_equal(store, name, seed):
    actual = store.people.get_templates(name)
    for modality, expected in create_templates(seed).items():
        np.testing.assert_array_equal(actual[modality].values, expected.values)
