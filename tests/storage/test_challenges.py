import math
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from talkproof import ChallengeRules, LockedOut, SetupError
from talkproof.storage.database import utc_now
from talkproof.storage.repositories import challenges
from talkproof.storage.repositories.challenges import Challenge
from tests.storage.helpers import create_templates


def test_challenge_is_bound_to_person_and_consumed_once_concurrently(store):
    store.people.add_person("bob", create_templates(1))
    challenge = store.challenges.issue_challenge("ada", "words")
    consume_challenge = store.challenges.consume_challenge
    assert consume_challenge(challenge.id, "bob") == "challenge_unknown"
    assert consume_challenge("\0", "ada") == "challenge_unknown"
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(consume_challenge, [challenge.id] * 8, ["ada"] * 8))
    assert (results.count(challenge), results.count("challenge_used")) == (1, 7)


def test_challenge_expires(store, monkeypatch):
    challenge = store.challenges.issue_challenge("ada", "words", lifetime_s=5)
    monkeypatch.setattr(challenges, "utc_now", lambda: utc_now() + timedelta(seconds=5))
    assert store.challenges.consume_challenge(challenge.id, "ada") == "challenge_expired"


def test_concurrent_unpassed_challenges_lock_out_until_one_passes(store):
    def request_challenge(_=None):
        try:
            return store.challenges.issue_challenge("ada", "words")
        except LockedOut as error:
            return error.retry_after_s

    with ThreadPoolExecutor(8) as executor:
        issued = [r for r in executor.map(request_challenge, range(12)) if isinstance(r, Challenge)]
    assert len(issued) == 5
    assert 800 < request_challenge() <= 900
    assert store.audit.list_entries("ada")[0].outcome == "locked_out"
    store.challenges.mark_passed(issued[0])
    assert isinstance(request_challenge(), Challenge)


def test_lockout_expires(store, monkeypatch):
    store.challenges.rules = ChallengeRules(most_unpassed=1)
    store.challenges.issue_challenge("ada", "words")
    with pytest.raises(LockedOut):
        store.challenges.issue_challenge("ada", "words")
    monkeypatch.setattr(challenges, "utc_now", lambda: utc_now() + timedelta(minutes=16))
    assert store.challenges.issue_challenge("ada", "words").person == "ada"


@pytest.mark.parametrize("name", ["lifetime_s", "most_unpassed", "lockout_s"])
@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf, 10**12, 1e300, "5", None, True])
def test_rules_reject_invalid_value(name, value):
    with pytest.raises(SetupError, match=name):
        ChallengeRules(**{name: value})


@pytest.mark.parametrize("value", [2.5, 5.0])
def test_rules_reject_non_integer_count(value):
    with pytest.raises(SetupError, match="most_unpassed must be an integer"):
        ChallengeRules(most_unpassed=value)


@pytest.mark.parametrize(("duration_s", "count"), [(0.5, 1), (2**31 - 1, 2**31 - 1)])
def test_extreme_valid_rules_issue_challenge(store, duration_s, count):
    store.challenges.rules = ChallengeRules(duration_s, count, duration_s)
    assert store.challenges.issue_challenge("ada", "words").prompt == "words"
