"""Adds to the site what lies outside this folder: the READMEs, and the examples."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
HOME_PAGES = {"README.md": "index.md", "README.zh.md": "index.zh.md"}
_OUTSIDE_LINK = re.compile(r"\]\(\.\./([^)#]+)")


def on_files(files, config):
    """A linked file is added as plain text, which a browser shows and does not download."""
    pages = [page.content_string for page in files.documentation_pages()]
    for name in {name for page in pages for name in _OUTSIDE_LINK.findall(page)}:
        files.append(File.generated(config, f"{name}.txt", content=_text_of(ROOT / name)))
    for source, name in HOME_PAGES.items():
        text = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=text.replace("](README", "](index")))
    return files


def on_page_markdown(markdown, **_):
    """Point links at the files that `on_files` has added."""
    return _OUTSIDE_LINK.sub(r"](\1.txt", markdown)


def _text_of(path):
    """A folder becomes its source files, one after another."""
    if not path.is_dir():
        return path.read_text("utf-8")
    sources = sorted(one for one in path.rglob("*") if one.suffix in (".py", ".toml", ".md"))
    return "\n".join(f"==> {one.relative_to(ROOT)} <==\n{_text_of(one)}" for one in sources)
