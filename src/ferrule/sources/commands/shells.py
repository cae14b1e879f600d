"""Finding what a shell would run as code in a command line."""

import itertools
import os
import re
from collections.abc import Iterator

from ferrule.core.errors import ToolError
from ferrule.wire.messages import Json

_SHELLS = re.compile(r"(ba|da|z|k|fi|a)?sh")
_SHELL_OPTION_WITH_VALUE = re.compile(r"[-+]\w*[oO]|--rcfile|--init-file")
# No way of quoting keeps these as text in every batch file.
_CMD_SYNTAX = re.compile(r'["%!^&|<>()\r\n]')
# A batch file's arguments also end at these, unless they are quoted.
_CMD_SEPARATORS = re.compile(r"[,;=\s]")
_PLAIN_WORD = re.compile(r"[\w.:/\\-]*")


def script(argv: list[str]) -> str:
    """What a shell would read as code, also one that is started through `env` or `timeout`."""
    names = _names(argv)
    if names[0] in ("cmd", "powershell", "pwsh"):
        return "" if "-file" in names else " ".join(argv)
    for index, name in enumerate(names):
        rest = argv[index:]
        has_script = index == 0 or any(re.fullmatch(r"-\w*c\w*", word) for word in rest)
        if _SHELLS.fullmatch(name) and has_script:
            for before, word in itertools.pairwise(rest):
                if not word.startswith(("-", "+")) and not _SHELL_OPTION_WITH_VALUE.fullmatch(
                    before
                ):
                    return word
    return ""


def joins_words(argv: list[str]) -> bool:
    """Whether cmd or PowerShell would run all words as code, since `-File` is not its own."""
    names = _names(argv)
    if names[0] in ("powershell", "pwsh"):
        own = itertools.takewhile(lambda name: name != "-file", names)
        return any(len(name) > 1 and "-command".startswith(name) for name in own)
    return names[0] == "cmd"


def check_for_joined_words(arguments: Json) -> None:
    """Raises ToolError for a value that is not one plain word to cmd and PowerShell."""
    for name, text in _texts(arguments):
        if not _PLAIN_WORD.fullmatch(text):
            raise ToolError(
                f"{name} may hold only letters, digits and _ - . : / \\. "
                "This command is a script, so a shell would read other characters as code."
            )


def check_for_batch_file(arguments: Json) -> None:
    """Raises ToolError for a value that cmd.exe would not pass on as text."""
    for name, text in _texts(arguments):
        if _CMD_SYNTAX.search(text):
            raise ToolError(
                f'{name} must not hold a line break or any of " % ! ^ & | < > ( ). '
                "This program is a batch file, so Windows would read those as code."
            )
        is_quoted = " " in text or "\t" in text  # The rule of Python's subprocess module.
        if not is_quoted and _CMD_SEPARATORS.search(text):
            raise ToolError(
                f"{name} must not hold a comma, a semicolon, an equals sign or an unusual space. "
                "This program is a batch file, so Windows would split the value there."
            )


def _names(argv: list[str]) -> list[str]:
    return [os.path.basename(word).lower().removesuffix(".exe") for word in argv]


def _texts(arguments: Json) -> Iterator[tuple[str, str]]:
    for name, value in arguments.items():
        for item in value if isinstance(value, list) else [value]:
            yield name, str(item)
