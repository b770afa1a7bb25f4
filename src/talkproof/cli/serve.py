"""`talkproof serve`"""

import socket
from typing import Annotated

import typer

import talkproof
from talkproof.cli.options import JobsOption, MatchersOption
from talkproof.cli.output import print_note
from talkproof.exceptions import SetupError

_SHUTDOWN_TIMEOUT_S = 30
_MAX_MESSAGE_BYTES = 2**20


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    matchers: MatchersOption = "default",
    public_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The origin that browsers use, or TALKPROOF_PUBLIC_URL."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="An origin that may embed the capture. May be repeated."),
    ] = None,
    jobs: JobsOption = None,
) -> None:
    """Run the HTTP API, the capture page and the operator's console."""
    import uvicorn

    from talkproof.service.app import create_app
    from talkproof.service.settings import Settings

    options = {"public_url": public_url, "embed_origins": allow_origin, "workers": jobs}
    settings = Settings(**{name: value for name, value in options.items() if value})
    with talkproof.Verifier(matchers=matchers) as verifier, _bind_socket(host, port) as listener:
        app = create_app(verifier, settings)
        local_url = f"http://{'[::1]' if ':' in host else '127.0.0.1'}:{listener.getsockname()[1]}"
        url = settings.public_url or local_url
        if key := verifier.store.api_keys.ensure_key():
            typer.echo(f"API key, shown only this once: {key}\nConsole: {url}/#{key}")
        else:
            typer.echo(f"Console: {url}/\nFor a new API key, run: talkproof keys api")
        if host not in ("127.0.0.1", "localhost", "::1") and not settings.public_url:
            print_note("Only loopback host names are served. Set --public-url to the HTTPS origin.")
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,  # paths hold people's names
            server_header=False,
            ws="websockets-sansio",
            ws_max_size=_MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
        )
        uvicorn.Server(config).run([listener])


def _bind_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SetupError(f"Cannot listen: {error.strerror}. Change --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
