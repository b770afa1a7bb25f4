"""The service's settings."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from talkproof.config import count_usable_cores
from talkproof.exceptions import SetupError


class Settings(BaseSettings):
    """Each field comes from a keyword argument, or else from TALKPROOF_ and its upper-case name.

    Raises:
        SetupError: A value is invalid. The message names its argument or variable.
    """

    model_config = SettingsConfigDict(
        env_prefix="TALKPROOF_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    public_url: str | None = None
    """The origin at which browsers reach the service, if not on loopback."""
    embed_origins: Annotated[tuple[str, ...], NoDecode] = ()
    """The origins that may embed the capture component. Comma-separated in the environment."""
    workers: PositiveInt = Field(default_factory=count_usable_cores)
    queue_per_worker: int = Field(4, ge=0)
    most_upload_bytes: PositiveInt = 100 * 2**20
    worker_memory_bytes: PositiveInt = 2**31
    check_timeout_s: PositiveFloat = 120
    attempt_timeout_s: PositiveFloat = 30
    link_lifetime_s: PositiveFloat = 600
    prompt_lifetime_s: PositiveFloat = 120
    commit_window_s: PositiveFloat = 3.5
    upload_idle_timeout_s: PositiveFloat = 30
    verdict_lifetime_s: PositiveFloat = 600

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            detail = error.errors()[0]
            field, message = str(detail["loc"][0]), detail["msg"].removeprefix("Value error, ")
            name = field if field in values else f"TALKPROOF_{field.upper()}"
            raise SetupError(f"Invalid {name}={detail['input']!r}: {message}.") from None

    @field_validator("public_url")
    @classmethod
    def _parse_public_url(cls, url: str | None) -> str | None:
        return _parse_origin(url) if url else None

    @field_validator("embed_origins", mode="before")
    @classmethod
    def _parse_embed_origins(cls, value: Any) -> list[str]:
        urls = value.replace(",", " ").split() if isinstance(value, str) else value
        return [_parse_origin(url) for url in urls]


def _parse_origin(url: str) -> str:
    """Normalize `url` to the form of a browser's Origin header."""
    parts = urlsplit(url.lower())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/"):
        raise ValueError(f"{url!r} is not an origin. Write it as https://example.com, with no path")
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"
