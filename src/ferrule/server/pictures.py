"""matplotlib figures and PIL images as image files."""

import io
import sys
from typing import Any

_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")


def encode(picture: Any) -> tuple[bytes, str]:
    """The file's bytes, and its MIME type."""
    file = io.BytesIO()
    figure = getattr(picture, "figure", picture)  # `DataFrame.plot` returns a figure's axes.
    if hasattr(figure, "savefig"):
        figure.savefig(file, format="png", bbox_inches="tight")
        # A module that another thread is still importing may not have the function yet.
        close = getattr(sys.modules.get("matplotlib.pyplot"), "close", None)
        if close:
            close(figure)  # Or pyplot keeps it for as long as the server runs.
    elif picture.format == "JPEG":
        picture.save(file, "JPEG", quality=90)  # As a PNG, a photo is many times larger.
        return file.getvalue(), "image/jpeg"
    else:
        (picture if picture.mode in _PNG_MODES else picture.convert("RGBA")).save(file, "PNG")
    return file.getvalue(), "image/png"
