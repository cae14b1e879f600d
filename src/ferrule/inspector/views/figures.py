"""How durations, sizes and token counts are written."""

from ferrule.inspector.language import t


def duration_text(milliseconds: float | None) -> str:
    """A duration, such as `3.2 ms` or `1.50 s`."""
    if milliseconds is None:
        return ""
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:,.2f} s"
    return f"{milliseconds:.1f} ms" if milliseconds < 10 else f"{milliseconds:.0f} ms"


def size_text(size: int) -> str:
    """A number of bytes, for a person."""
    if size < 1000:
        return f"{size} B"
    return f"{size / 1000:.1f} kB" if size < 999_950 else f"{size / 1_000_000:.1f} MB"


def tokens_text(count: int) -> str:
    """An estimated number of tokens."""
    return t("≈ 1 token") if count == 1 else t("≈ {count:,} tokens", count=count)
