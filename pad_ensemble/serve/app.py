"""The routes of the service."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from http import HTTPStatus
from importlib.resources import files
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic_core import to_json

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.threads import usable_cores
from pad_ensemble.imaging.boxes import GivenBox
from pad_ensemble.inference.decisions import Prediction
from pad_ensemble.inference.inputs import Framing
from pad_ensemble.serve.options import ServeOptions, UploadLimits
from pad_ensemble.serve.uploads import Room, uploaded_file, within_limits
from pad_ensemble.stages.predict import Predictor

PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; media-src blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_FILE = {"type": "string", "format": "binary"}
# The body is read by hand, so that limits and the token are checked before it arrives.
BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}},
        "application/octet-stream": {"schema": _FILE},
    },
}
REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The form does not hold exactly one file."},
    401: {"description": "The token is missing or wrong."},
    408: {"description": "The upload took too long to arrive."},
    413: {"description": "The upload is past a limit of bytes, pixels or length."},
    503: {"description": "Too many requests are waiting."},
}

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
BoxText = Annotated[str | None, Query(pattern=r"^(-?[0-9]{1,6},){3}[0-9]{1,6}$", description="The face, as x,y,w,h.")]


@dataclass(frozen=True)
class Health:
    status: Literal["ok"]
    needs_token: bool
    limits: UploadLimits


def create_app(predictor: Predictor, options: ServeOptions | None = None) -> FastAPI:
    """The service as an ASGI application, to run or to mount in one of your own."""
    options = options or ServeOptions()
    _require_servable(predictor, options)
    # FastAPI's pages of documentation load scripts from other hosts.
    app = FastAPI(title="pad-ensemble", docs_url=None, redoc_url=None)
    room, judges = Room(options.queue, options.limits), ThreadPoolExecutor(usable_cores())

    @app.get("/health")
    async def health() -> Health:
        return Health("ok", options.token is not None, options.limits)

    @app.post("/predict", response_model=Prediction, responses=REFUSALS, openapi_extra={"requestBody": BODY})
    async def predict(
        request: Request,
        credentials: Bearer,
        box: BoxText = None,
        cropped: Annotated[bool, Query(description="The image is a face crop.")] = False,
        per_frame: Annotated[bool, Query(description="For a clip, add the result of each sampled frame.")] = False,
    ) -> Response:
        """One decision on one image or clip. Faces are found unless `box` or `cropped` is given. Let in only `live`."""
        _require_token(credentials, options.token)
        try:
            framing = _framing(predictor, box, cropped)
            with room.place_for(request):
                content = await uploaded_file(request, room.most_bytes)
                # Not among the judges, so that a refusal does not wait its turn.
                upload = await asyncio.to_thread(within_limits, content, options.limits)
                (result,) = await asyncio.wrap_future(
                    judges.submit(predictor.judge, [upload], [framing], predictor.cascade)
                )
        except PadError as problem:
            raise HTTPException(HTTPStatus.UNPROCESSABLE_CONTENT, str(problem)) from None
        body = to_json(result if per_frame else replace(result, frames=[]))
        return Response(body, media_type="application/json", headers={"Cache-Control": "no-store"})

    for route, (name, kind) in PAGE.items():
        # A response is itself an ASGI application.
        page = Response((files(__package__) / "page" / name).read_bytes(), media_type=kind, headers=PAGE_HEADERS)
        app.add_route(route, page, ["GET"], include_in_schema=False)  # type: ignore[arg-type]
    return app


def _require_servable(predictor: Predictor, options: ServeOptions) -> None:
    if options.token is not None and not (options.token.strip() and options.token.isascii()):
        raise PadError("The token is empty or not ASCII. Give one of letters and digits, or none for an open service.")
    if others := set(predictor.ensemble.needs.bits_by_modality) - {"rgb"}:
        raise PadError(f"The service takes colour images alone, and these members need {', '.join(sorted(others))}.")
    _ = predictor.detector  # Missing weights must stop the start, and not each request.


def _require_token(credentials: HTTPAuthorizationCredentials | None, token: str | None) -> None:
    if token and not (credentials and secrets.compare_digest(credentials.credentials.encode(), token.encode())):
        raise HTTPException(HTTPStatus.UNAUTHORIZED, "The token is missing or wrong.", {"WWW-Authenticate": "Bearer"})


def _framing(predictor: Predictor, box: str | None, cropped: bool) -> Framing:
    if cropped and (box or predictor.ensemble.needs.margin):
        raise PadError("Give either box or cropped." if box else "These members need whole frames, and not crops.")
    if box:
        return [GivenBox(*map(int, box.split(",")))]
    return None if cropped else predictor.detector
