"""Serves downloads for as long as the element that offers them is in a page."""

from nicegui import app, ui
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse

from ferrule.inspector.downloads import Download, Downloads, byte_range

_downloads = Downloads()


class DownloadOwner(ui.element):
    """An element whose downloads end when it is deleted, so that their memory is freed."""

    def __init__(self, tag: str | None = None) -> None:
        super().__init__(tag)
        self._keys: list[str] = []

    def offer(self, download: Download) -> str:
        """Serve a file, and return its URL."""
        self._keys.append(_downloads.add(download))
        return f"{app.state.access.prefix}/download/{self._keys[-1]}"

    def withdraw(self) -> None:
        """Stop serving all files of this element."""
        while self._keys:
            _downloads.remove(self._keys.pop())

    def _handle_delete(self) -> None:
        self.withdraw()
        super()._handle_delete()


@app.get("/download/{key}")
def _serve(key: str, request: Request) -> Response:
    download = _downloads.get(key)
    if download is None:
        return PlainTextResponse("This result is no longer shown. Open it again.", 404)
    content = download.read()
    headers = download.headers()
    if not isinstance(content, bytes):
        return StreamingResponse(content, headers=headers)
    # A browser can seek in a sound only if it can ask for a part.
    part = byte_range(request.headers.get("Range", ""), len(content))
    if part is None:
        return Response(content, headers=headers)
    headers["Content-Range"] = f"bytes {part.start}-{part[-1]}/{len(content)}"
    return Response(content[part.start : part.stop], 206, headers)
