"""The embedded model's refusals."""

from starlette.requests import Request
from starlette.responses import Response

from dubito.core.errors import ApiError
from dubito.wire.errors import error_body


def refusal(error: ApiError) -> Response:
    return Response(error_body(error), error.status, media_type="application/json")


def _no_such_route(request: Request, _: Exception) -> Response:
    # The path is not quoted: it starts with the worker's secret.
    if "/responses" in request.url.path:
        message = "The embedded model has no Responses API. Use chat completions instead."
    else:
        message = "The embedded model serves only POST /chat/completions, POST /completions and GET /models."
    return refusal(ApiError(404, "unknown_url", message))


HANDLERS = {404: _no_such_route, 405: _no_such_route}
