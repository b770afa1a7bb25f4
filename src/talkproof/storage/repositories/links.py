"""Capture links: the configuration and the progress of each capture session."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from talkproof.storage.database import Database, utc_now
from talkproof.storage.repositories.api_keys import hash_secret
from talkproof.storage.schema import links

_RETENTION = timedelta(days=1)  # after expiry, so that a late request gets "expired", not "unknown"
_STORED_KEYS = {
    "max_prompts": "most_prompts",
    "prompt_count": "drawn",
    "recording_count": "kept",
    "scoring_prompt_id": "judging",
}
"""The stored format's JSON keys, where they differ from the field names."""
_FIELD_NAMES = {key: name for name, key in _STORED_KEYS.items()}


@dataclass(frozen=True)
class LinkConfig:
    purpose: Literal["enroll", "verify"]
    reference: str | None
    return_url: str | None
    max_prompts: int
    replace: bool
    language: str = "en"
    read_first: bool = False


class Commitment(NamedTuple):
    sha256: str
    size: int
    time_s: float
    """The server's Unix time at its arrival."""


@dataclass
class PromptProgress:
    """A prompt that awaits its recording."""

    id: str
    text: str
    lapses_at: float
    reveal_times_s: list[float] = field(default_factory=list)
    """The Unix time at which each word so far was first sent."""
    commitments: list[Commitment] = field(default_factory=list)
    is_committed: bool = False
    """Whether the recording's last chunk is among `commitments`."""
    upload_count: int = 0

    def __post_init__(self) -> None:
        self.commitments = [Commitment(*values) for values in self.commitments]  # JSON has lists

    @property
    def committed_byte_count(self) -> int:
        return sum(commitment.size for commitment in self.commitments)


@dataclass
class LinkProgress:
    status: Literal["pending", "complete", "redeemed"] = "pending"
    prompt_count: int = 0
    recording_count: int = 0
    """The enrollment recordings that have passed."""
    prompt: PromptProgress | None = None
    scoring_prompt_id: str | None = None
    """The id of the prompt whose upload is being scored. A newer prompt invalidates it."""
    result: dict[str, Any] | None = None
    hint: str | None = None
    """The advice on the last prompt's recording, kept for a browser that lost the response."""


@dataclass
class Link:
    id: str
    person: str
    config: LinkConfig
    expires_at: datetime
    """The expiry of the link or, once it is complete, of its verdict."""
    progress: LinkProgress = field(default_factory=LinkProgress)
    encrypted_features: bytes | None = None
    """The features of an incomplete enrollment, under a key derived from the browser's token."""

    @property
    def is_expired(self) -> bool:
        return self.expires_at <= utc_now()

    @property
    def is_open(self) -> bool:
        return self.progress.status == "pending" and not self.is_expired


class UnknownLinkError(LookupError):
    """No link has the given token or id."""


class LinkRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create_link(self, person: str, config: LinkConfig, lifetime_s: float) -> tuple[Link, str]:
        """Return a new link and the browser's token for it, which is stored only as a digest."""
        token, now = secrets.token_urlsafe(32), utc_now()
        link = Link(secrets.token_hex(16), person, config, now + timedelta(seconds=lifetime_s))
        row = _serialize_link(link) | {"token_digest": hash_secret(token)}
        with self._database.transaction() as connection:
            connection.execute(links.insert(), row)
            connection.execute(links.delete().where(links.c.expires_at < now - _RETENTION))
        return link, token

    def is_valid_token(self, token: str) -> bool:
        """Return whether a link has `token`, even if that link is closed."""
        query = links.select().with_only_columns(links.c.id)
        with self._database.transaction() as connection:
            return bool(connection.scalar(query.filter_by(token_digest=hash_secret(token))))

    def export_links(self, person: str) -> list[dict[str, Any]]:
        """Return each link of `person`, without its token's digest or its encrypted features."""
        query = links.select().filter_by(person=person).order_by(links.c.expires_at)
        with self._database.transaction() as connection:
            records = [asdict(_deserialize_link(row)) for row in connection.execute(query)]
        return [{k: v for k, v in r.items() if k != "encrypted_features"} for r in records]

    @contextmanager
    def edit_link(self, *, token: str = "", link_id: str = "") -> Iterator[Link]:
        """Lock and yield a link, and save its changes unless the block raises.

        Raises:
            UnknownLinkError: No link has `link_id` or, without that, `token`.
        """
        condition = links.c.id == link_id if link_id else links.c.token_digest == hash_secret(token)
        with self._database.transaction() as connection:
            row = connection.execute(links.select().where(condition).with_for_update()).first()
            if row is None:
                raise UnknownLinkError
            link = _deserialize_link(row)
            original = _serialize_link(link)
            yield link
            if changes := {k: v for k, v in _serialize_link(link).items() if v != original[k]}:
                connection.execute(links.update().where(condition).values(changes))


def _deserialize_link(row: sa.Row[Any]) -> Link:
    config = LinkConfig(**_rename_keys(row.terms, _FIELD_NAMES))
    fields = _rename_keys(row.progress, _FIELD_NAMES)
    if prompt := fields.get("prompt"):
        fields["prompt"] = PromptProgress(**prompt)
    return Link(row.id, row.person, config, row.expires_at, LinkProgress(**fields), row.sealed)


def _serialize_link(link: Link) -> dict[str, Any]:
    row = _rename_keys(asdict(link), {"config": "terms", "encrypted_features": "sealed"})
    return row | {name: _rename_keys(row[name], _STORED_KEYS) for name in ("terms", "progress")}


def _rename_keys(values: dict[str, Any], new_keys: dict[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in values.items()}
