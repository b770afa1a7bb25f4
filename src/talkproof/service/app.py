"""The application factory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from talkproof.challenge.grammar import Grammar
from talkproof.challenge.language import load_recognizer
from talkproof.identity.registry import MODALITIES, MatcherConfig
from talkproof.pipeline.scoring import load_pipeline_models
from talkproof.pipeline.verifier import Verifier
from talkproof.service import routes
from talkproof.service.api_service import ApiService
from talkproof.service.errors import describe_errors, handle_error
from talkproof.service.metrics import Metrics
from talkproof.service.middleware import SecurityMiddleware
from talkproof.service.settings import Settings
from talkproof.service.static_files import StaticDirectory, create_page_response
from talkproof.service.upload_queue import UploadQueue


def create_app(verifier: Verifier, settings: Settings | None = None) -> FastAPI:
    """Create the ASGI application. Its lifespan starts and stops the worker processes.

    Args:
        verifier: Provides the store, the matchers and the prompts. The caller closes it.
        settings: The origins and limits. By default they are read from the environment.

    Raises:
        SetupError: A setting is invalid, or a model or the store's key is not available.
    """
    settings, metrics = settings or Settings(), Metrics()
    verifier.store.people.check_key()
    initializer = partial(_load_models, verifier.create_matcher_config(), verifier.grammar)
    initializer()  # a missing model should fail before the server starts

    @asynccontextmanager
    async def run_workers(_: FastAPI) -> AsyncIterator[dict[str, ApiService]]:
        with closing(UploadQueue(settings, initializer, metrics)) as queue:
            yield {"service": ApiService(verifier, settings, queue)}

    app = FastAPI(
        title="talkproof",
        version=version("talkproof"),
        lifespan=run_workers,
        docs_url=None,  # both documentation pages load scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: handle_error, RequestValidationError: handle_error},
        # FastAPI would send request paths, which hold names, to any global OpenTelemetry provider.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(SecurityMiddleware, store=verifier.store, settings=settings, metrics=metrics)
    app.include_router(routes.backend)
    app.include_router(routes.browser)
    app.include_router(routes.sockets)
    app.mount("/static", StaticDirectory(), "static")

    @app.get("/healthz", name="health", responses=describe_errors())
    def check_health() -> dict[str, str]:
        """Test whether this replica can reach its store and has the store's key."""
        verifier.store.people.check_key()
        return {"status": "ok"}

    @app.get("/", name="console_page", include_in_schema=False)
    def get_console_page() -> FileResponse:
        return create_page_response("console.html")

    @app.get("/capture", name="capture_page", include_in_schema=False)
    def get_capture_page() -> FileResponse:
        return create_page_response("capture.html")

    return app


def _load_models(matcher_config: MatcherConfig, grammar: Grammar) -> None:
    load_pipeline_models()
    load_recognizer(grammar)
    for modality in MODALITIES:
        matcher_config.get_matcher(modality)
