"""The web page's own files. Its figures come from the API."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response

router = APIRouter(include_in_schema=False)
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FILES = {file.name: file.read_bytes() for file in (files("betastream.serve") / "page").iterdir()}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/")
async def index() -> Response:
    """The page itself."""
    return await asset("index.html")


@router.get("/page/{name}")
async def asset(name: str) -> Response:
    """One of the page's scripts, styles or icons."""
    if name not in _FILES:
        raise HTTPException(404, "the page has no such file")
    return Response(_FILES[name], headers=_HEADERS, media_type=_TYPES[name.rpartition(".")[2]])
