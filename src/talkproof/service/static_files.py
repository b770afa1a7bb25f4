"""The pages and their files."""

import os
from pathlib import Path

from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_DIRECTORY = Path(__file__).with_name("static")
# Python takes its types from the Windows registry, which may call a script `text/plain`.
_MEDIA_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript"}


class StaticDirectory(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=_DIRECTORY)

    def file_response(
        self,
        full_path: str | os.PathLike[str],
        stat_result: os.stat_result,
        scope: Scope,
        status_code: int = 200,
    ) -> Response:
        media_type = _MEDIA_TYPES.get(Path(full_path).suffix)
        return FileResponse(full_path, status_code, media_type=media_type, stat_result=stat_result)


def create_page_response(name: str, status_code: int = 200) -> FileResponse:
    return FileResponse(_DIRECTORY / name, status_code, media_type=_MEDIA_TYPES[".html"])
