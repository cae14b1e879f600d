"""Importing an author's module, and finding the Server in it."""

import ast
import importlib
import importlib.machinery
import importlib.util
import logging
import sys
from pathlib import Path
from types import ModuleType

from ferrule.app import process
from ferrule.app.server import Server, definition_of
from ferrule.core import scripts
from ferrule.core.errors import SetupError, suggest
from ferrule.core.scripts import Script
from ferrule.wire.messages import ENTRY_KINDS

log = logging.getLogger("ferrule")


def load_server(script: Script) -> Server:
    """Run the author's code. Its own exceptions pass through, with their tracebacks."""
    process.importing = True
    try:
        if script.module:
            module = _import_module(script.module, script.folder, script.file)
        else:
            module = _import_file(script.file)
    finally:
        process.importing = False
    variables = vars(module).copy()  # A thread that the module has started may add one.
    found = {key: one for key, one in variables.items() if isinstance(one, Server)}
    name = script.variable
    if name is None and len(set(found.values())) == 1:
        name = next(iter(found))
    if (name or "server") in found:
        return found[name or "server"]
    where = script.module or script.file
    if not found:
        raise SetupError(f'{where} defines no Server. Add server = Server("name") at module level.')
    raise SetupError(
        f"{where} has these servers: {', '.join(found)}.{suggest(name or '', found)} "
        f"Name one, as in {where}:{next(iter(found))}."
    )


def _import_module(name: str, folder: Path, file: Path) -> ModuleType:
    top = name.partition(".")[0]
    if _is_another_module(top, file):
        raise SetupError(f"Cannot import {name}: another module is named {top!r}. Rename yours.")
    sys.path.insert(0, str(folder))
    return importlib.import_module(name)


def _is_another_module(top: str, file: Path) -> bool:
    """Whether a module that is already imported has the name of a file's outermost package."""
    if top not in sys.modules:
        return False
    module = sys.modules[top]
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return not any(place and file.is_relative_to(place) for place in places)


def _import_file(path: Path) -> ModuleType:
    """A file runs as a script, under its own name, unless it cannot."""
    if not path.is_file():
        raise SetupError(f"{path} does not exist. Change the setting app under [server].")
    path = path.resolve()
    source = path.read_bytes()
    depth = scripts.relative_depth(source)
    package = scripts.top_package(path, depth)
    parts = path.relative_to(package.parent).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    if not depth:
        if _imports_own_package(path, source, package.name):
            sys.path.append(str(package.parent))  # Last, so that it hides no other module.
        module = _run_script(path, source)
        _warn_of_second_copy(module, name, package.parent)
        return module
    is_dotted = any("." in part for part in parts)
    is_taken = not is_dotted and _is_another_module(package.name, path)
    if is_dotted or is_taken or scripts.file_of(name, package.parent) != path:
        raise SetupError(
            f"Cannot import {path}, which has relative imports. Its package {package.name!r} "
            "needs a name that has no dot, and that no other module has."
        )
    sys.path.append(str(path.parent))  # It may also import a neighbour by its bare name.
    return _import_module(name, package.parent, path)


def _run_script(path: Path, source: bytes) -> ModuleType:
    # Under its own name, so that a sibling which imports it gets this same module.
    name = path.stem if path.stem not in sys.modules else f"_ferrule_{path.stem}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    # From source, as Python runs a script: cached bytecode misses an edit within one second.
    code = loader.source_to_code(source, str(path))
    try:
        exec(code, vars(module))
    except ImportError as error:
        if "no known parent package" in str(error):
            error.add_note("To import it as part of its package, name it as package.module:name.")
        raise
    return module


def _imports_own_package(path: Path, source: bytes, package: str) -> bool:
    """Whether a file always imports the package that it is in, by that package's name."""
    if not path.with_name("__init__.py").is_file():
        return False
    names = []
    for statement in ast.parse(source, str(path)).body:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            names.append(statement.module or "")
    return any(name.partition(".")[0] == package for name in names)


def _warn_of_second_copy(script: ModuleType, name: str, folder: Path) -> None:
    """A module that imports a script by its full name runs it again, and gets another Server."""
    copy = sys.modules.get(name)
    for variable, other in dict(vars(copy)).items() if copy else ():
        served = getattr(script, variable, None)
        if not (isinstance(other, Server) and isinstance(served, Server)):
            continue
        if _entry_count(other) > _entry_count(served):
            log.warning(
                "Another module imports %r, so Python ran that file twice. What was added to the "
                "second copy is not served. Name the server as %s.",
                name,
                folder / f"{name}:{variable}",
            )


def _entry_count(server: Server) -> int:
    catalogs = [member.definition.catalog for member in definition_of(server).members()]
    return sum(len(catalog.entries(kind)) for catalog in catalogs for kind in ENTRY_KINDS)
