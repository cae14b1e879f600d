"""What a docstring says about a function and its arguments."""

import re

_GOOGLE_TITLES = ("Args:", "Arguments:", "Parameters:", "Params:")
_INDENTED = r"(?:\n*^[ \t].*\n?)"
_ARGUMENTS = re.compile(
    rf"^(?:Args|Arguments|Parameters|Params):\n{_INDENTED}+"
    rf"|^Parameters\n-+\n(?:\n*^\w+(?: ?:.*)?\n{_INDENTED}+)+"
    rf"|^:(?:param|type) .*\n?{_INDENTED}*",
    re.MULTILINE,
)


def read_docstring(text: str) -> tuple[str | None, dict[str, str]]:
    """The description, and each argument's, from a Google, NumPy or Sphinx docstring."""
    if "\n" not in text:
        return text or None, {}
    sections = [found[0] for found in _ARGUMENTS.finditer(text)]
    if not sections:
        return _without_gaps(text), {}
    import docstring_parser

    # The arguments move into the schema. All the rest still helps the model.
    source = "Summary.\n\n" + "".join(sections)
    style = docstring_parser.Style.AUTO  # It parses the text in every style.
    if all(section.partition("\n")[0] in _GOOGLE_TITLES for section in sections):
        style = docstring_parser.Style.GOOGLE
    try:
        parsed = docstring_parser.parse(source, style)
    except docstring_parser.ParseError:
        parsed = docstring_parser.Docstring()
    notes = {
        one.arg_name: " ".join(one.description.split()) for one in parsed.params if one.description
    }
    rest = _ARGUMENTS.sub("", text).strip() if notes else text
    return _without_gaps(rest), notes


def _without_gaps(text: str) -> str | None:
    return re.sub(r"\n{3,}", "\n\n", text) or None
