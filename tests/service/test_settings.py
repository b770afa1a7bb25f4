import pytest
from pydantic import ValidationError

from talkproof.exceptions import SetupError
from talkproof.service.settings import Settings


def test_arguments_override_environment_and_empty_values_are_ignored(monkeypatch):
    monkeypatch.setenv("TALKPROOF_PUBLIC_URL", "https://ID.example:443/")
    monkeypatch.setenv("TALKPROOF_EMBED_ORIGINS", "https://a.example, http://b.example:8080,")
    monkeypatch.setenv("TALKPROOF_CHECK_TIMEOUT_S", "1.5")
    monkeypatch.setenv("TALKPROOF_LINK_LIFETIME_S", "")
    monkeypatch.setenv("TALKPROOF_WORKERS", "7")
    settings = Settings(workers=3)
    assert settings.public_url == "https://id.example"
    assert settings.embed_origins == ("https://a.example", "http://b.example:8080")
    assert (settings.check_timeout_s, settings.link_lifetime_s, settings.workers) == (1.5, 600, 3)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("TALKPROOF_WORKERS", "0"),
        ("TALKPROOF_QUEUE_PER_WORKER", "-1"),
        ("TALKPROOF_MOST_UPLOAD_BYTES", "10MB"),
        ("TALKPROOF_LINK_LIFETIME_S", "inf"),
        ("TALKPROOF_PUBLIC_URL", "https://id.example/path"),
        ("TALKPROOF_EMBED_ORIGINS", "https://a.example,*"),
    ],
)
def test_invalid_variable_is_named_in_error(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(SetupError, match=variable):
        Settings()


@pytest.mark.parametrize("name", ["workers", "unknown_field"])
def test_invalid_argument_is_named_in_error(name):
    with pytest.raises(SetupError, match=f"Invalid {name}=0"):
        Settings(**{name: 0})


def test_settings_are_frozen():
    with pytest.raises(ValidationError, match="frozen"):
        Settings().workers = 1
