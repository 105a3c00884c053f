"""The pages and their files: the dashboard, and the description of the API."""

from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from stream_app.web.openapi import describe_api
from stream_app.web.requests import respond

_ASSETS = Path(__file__).parent / "assets"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}

routes = web.RouteTableDef()


def _asset(path: Path) -> Handler:
    async def send(request: web.Request) -> web.StreamResponse:
        content_type = {"Content-Type": f"{_TYPES[path.suffix]}; charset=utf-8"}
        return web.FileResponse(path, headers=_HEADERS | content_type)

    return send


routes.get("/")(_asset(_ASSETS / "dashboard.html"))
routes.get("/docs")(_asset(_ASSETS / "api.html"))
for asset in _ASSETS.iterdir():
    routes.get(f"/assets/{asset.name}")(_asset(asset))


@routes.get("/openapi.json")
async def openapi(request: web.Request) -> web.Response:
    return respond(describe_api())
