"""Draws docs/performance.svg from the tables of docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
LEFT, WIDTH, ROW = 300, 330, 26


def ratios():
    """For each table of calls a second, Ferrule's rate over the fastest Python peer's."""
    for section in (DOCS / "performance.md").read_text("utf-8").split("\n### ")[1:]:
        peers = re.findall(r"^\| (mcp|FastMCP) \|.*\| ([\d.]+) \(", section, re.MULTILINE)
        # The ratios of lists would dwarf the others.
        if peers and "| calls/s |" in section and not section.startswith("List"):
            peer, ratio = min(peers, key=lambda one: float(one[1]))
            yield section.partition("\n")[0], peer, float(ratio)


rows = list(ratios())
scale, height = WIDTH / max(ratio for *_, ratio in rows), ROW * (len(rows) + 2)
lines = [
    f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{height}" '
    'font-family="sans-serif" font-size="13" fill="#222">',
    '<rect width="100%" height="100%" fill="#fff"/>',
    '<text x="12" y="24" font-weight="bold">Calls a second, as a multiple of the fastest Python '
    "peer's (the grey part)</text>",
]
for index, (title, peer, ratio) in enumerate(rows):
    y, width = ROW * (index + 1) + 14, ratio * scale
    lines += [
        f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{title}</text>',
        f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="18" fill="#2a6fb0"/>',
        f'<rect x="{LEFT}" y="{y}" width="{scale:.0f}" height="18" fill="#aaa"/>',
        f'<text x="{LEFT + width + 6:.0f}" y="{y + 13}">{ratio:.1f} × {peer}</text>',
    ]
(DOCS / "performance.svg").write_text("\n".join([*lines, "</svg>\n"]), "utf-8")
