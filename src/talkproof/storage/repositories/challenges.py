"""Challenges: expiring, single-use prompts that are bound to one person."""

import math
import secrets
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from talkproof.exceptions import LockedOut, Reason, SetupError, UnknownPersonError
from talkproof.storage.database import Database, utc_now
from talkproof.storage.repositories import audit
from talkproof.storage.schema import challenges, people

_RETENTION = timedelta(days=1)  # after expiry, so that a late attempt gets `challenge_expired`
_MAX_RULE_VALUE = 2**31 - 1  # fits an SQL integer, and as seconds (68 years) cannot overflow a date


@dataclass(frozen=True)
class ChallengeRules:
    """The challenge lifetime and the lock-out policy.

    Attributes:
        lifetime_s: Seconds until a challenge expires.
        most_unpassed: The number of failed, inconclusive, abandoned or open challenges at which
            a person is locked out.
        lockout_s: Seconds for which each of those counts, unless a later challenge is passed.

    Raises:
        SetupError: A value has the wrong type, is not positive, or exceeds 2**31 - 1.
    """

    lifetime_s: float = 120
    most_unpassed: int = 5
    lockout_s: float = 15 * 60

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_count = name == "most_unpassed"
            is_valid_type = isinstance(value, int if is_count else int | float)
            if isinstance(value, bool) or not (is_valid_type and 0 < value <= _MAX_RULE_VALUE):
                kind = "an integer" if is_count else "a number"
                raise SetupError(f"{name} must be {kind} in (0, {_MAX_RULE_VALUE}], not {value!r}.")


@dataclass(frozen=True)
class Challenge:
    id: str
    person: str
    prompt: str
    expires_at: datetime
    language: str = "en"


def _is_valid_id(challenge_id: str) -> bool:
    return challenge_id.isascii() and challenge_id.isalnum()


class ChallengeRepository:
    def __init__(self, database: Database, rules: ChallengeRules) -> None:
        self._database, self.rules = database, rules

    def issue_challenge(
        self, person: str, prompt: str, lifetime_s: float | None = None, language: str = "en"
    ) -> Challenge:
        """Store and return a challenge. `lifetime_s` overrides the rules' lifetime.

        Raises:
            UnknownPersonError: `person` is not enrolled.
            LockedOut: Too many were not passed. This stops an attacker from requesting prompts
                until one matches a recording.
        """
        with self._database.transaction() as connection:
            if not connection.scalar(people.select().filter_by(name=person).with_for_update()):
                raise UnknownPersonError(person)
            now = utc_now()
            if not (retry_after_s := self._get_retry_after_s(connection, person, now)):
                lifetime = timedelta(seconds=lifetime_s or self.rules.lifetime_s)
                challenge = Challenge(
                    secrets.token_hex(16), person, prompt, now + lifetime, language
                )
                state = {"issued_at": now, "used": False, "passed": False}
                connection.execute(challenges.insert(), asdict(challenge) | state)
                cutoff = now - _RETENTION - timedelta(seconds=self.rules.lockout_s)
                connection.execute(challenges.delete().where(challenges.c.expires_at < cutoff))
                audit.insert_entry(
                    connection, "challenge", person, "issued", challenge=challenge.id
                )
                return challenge
            audit.insert_entry(connection, "challenge", person, "locked_out")
        raise LockedOut(retry_after_s)  # after the audit entry is committed

    def find_open_language(self, challenge_id: str, person: str) -> str | None:
        """Return the language of an unused challenge without consuming it, or else None."""
        if not _is_valid_id(challenge_id):
            return None
        query = sa.select(challenges.c.language).filter_by(
            id=challenge_id, person=person, used=False
        )
        with self._database.transaction() as connection:
            language: str | None = connection.scalar(query)
        return language

    def consume_challenge(self, challenge_id: str, person: str) -> Challenge | Reason:
        """Mark the challenge as used and return it, or return the reason why it is invalid."""
        if not _is_valid_id(challenge_id):
            return Reason.CHALLENGE_UNKNOWN
        condition = (challenges.c.id == challenge_id) & (challenges.c.person == person)
        with self._database.transaction() as connection:
            row = connection.execute(challenges.select().where(condition).with_for_update()).first()
            connection.execute(challenges.update().where(condition).values(used=True))
        if row is None:
            return Reason.CHALLENGE_UNKNOWN
        if row.used:
            return Reason.CHALLENGE_USED
        if row.expires_at <= utc_now():
            return Reason.CHALLENGE_EXPIRED
        return Challenge(row.id, row.person, row.prompt, row.expires_at, row.language)

    def mark_passed(self, challenge: Challenge) -> None:
        with self._database.transaction() as connection:
            connection.execute(challenges.update().filter_by(id=challenge.id).values(passed=True))

    def export_challenges(self, person: str) -> list[dict[str, Any]]:
        query = challenges.select().filter_by(person=person).order_by(challenges.c.issued_at)
        with self._database.transaction() as connection:
            return [dict(row) for row in connection.execute(query).mappings()]

    def get_lockout_s(self, person: str) -> int:
        """Return the seconds until `person` can be issued a challenge, which is usually 0."""
        with self._database.transaction() as connection:
            return self._get_retry_after_s(connection, person, utc_now())

    def _get_retry_after_s(self, connection: sa.Connection, person: str, now: datetime) -> int:
        window_start = now - timedelta(seconds=self.rules.lockout_s)
        rows = connection.execute(
            sa.select(challenges.c.issued_at, challenges.c.passed)
            .where(challenges.c.person == person, challenges.c.issued_at > window_start)
            .order_by(challenges.c.issued_at.desc())
            .limit(self.rules.most_unpassed)
        ).all()
        if len(rows) < self.rules.most_unpassed or any(row.passed for row in rows):
            return 0
        return max(1, math.ceil((rows[-1].issued_at - window_start).total_seconds()))
