"""Measure the time that a large gallery adds to `identify`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.timing import time_calls
from talkproof import Matchers, Sample, Verifier
from talkproof.identity.matcher import Template
from talkproof.identity.registry import MODALITIES
from talkproof.storage import schema
from talkproof.storage.database import utc_now
from talkproof.storage.encryption import Keyring
from talkproof.storage.repositories.people import create_template_row
from talkproof.types import FloatArray

_EMBEDDING_SIZE = 128
_COMPONENT_STD = _EMBEDDING_SIZE**-0.5


class ConstantMatcher:
    """Has SFace's template size and no inference cost, so that only the search is timed."""

    name, threshold, spread = "constant", 0.363, 0.088

    def describe(self, sample: Sample) -> FloatArray:
        return np.full((len(sample.portraits), _EMBEDDING_SIZE), _COMPONENT_STD, np.float32)

    def enroll(self, descriptions: Sequence[FloatArray]) -> FloatArray:
        return descriptions[0][0]

    def compare(self, templates: FloatArray, description: FloatArray) -> FloatArray:
        return templates @ description[0]


def insert_random_people(verifier: Verifier, count: int) -> None:
    """Insert `count` people with random templates, in one transaction."""
    key = Keyring(verifier.store.home, verifier.settings.key).get_or_create_key()
    rng, names = np.random.default_rng(0), list(map(str, range(count)))

    def create_template() -> Template:
        return Template(ConstantMatcher.name, rng.normal(0, _COMPONENT_STD, _EMBEDDING_SIZE))

    people = [{"name": name, "enrolled_at": utc_now()} for name in names]
    templates = [
        create_template_row(key, name, modality, create_template())
        for name in names
        for modality in MODALITIES
    ]
    with verifier.store.database.transaction() as connection:
        connection.execute(schema.people.insert(), people)
        connection.execute(schema.templates.insert(), templates)


def benchmark_search(clip: Path, directory: Path, gallery_size: int = 100_000) -> None:
    matchers = Matchers(ConstantMatcher(), ConstantMatcher())
    with (
        Verifier(directory / "small", matchers=matchers) as small,
        Verifier(directory / "large", matchers=matchers) as large,
    ):
        for verifier in (small, large):
            verifier.enroll("ada", [clip])
        insert_random_people(large, gallery_size)
        times = time_calls(
            7, small=lambda: small.identify(clip), large=lambda: large.identify(clip)
        )
        person = large.identify(clip).person
    added_ms = 1000 * np.median(times["large"] - times["small"])
    print(f"identify among {gallery_size:,} adds {added_ms:.0f} ms; it finds {person}")
