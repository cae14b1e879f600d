"""Serves downloads for as long as the element that offers them is in a page."""

from nicegui import app, ui
from starlette.responses import PlainTextResponse, Response, StreamingResponse

from ferrule.inspector.downloads import Download, Downloads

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
def _serve(key: str) -> Response:
    download = _downloads.get(key)
    if download is None:
        return PlainTextResponse("This result is no longer shown. Open it again.", 404)
    content = download.read()
    if isinstance(content, bytes):
        return Response(content, headers=download.headers())
    return StreamingResponse(content, headers=download.headers())
