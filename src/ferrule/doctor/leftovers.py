"""Spellings of FastMCP or the official SDK in a Ferrule server, which fail only when they run."""

import ast
import inspect
import os
import re
from collections.abc import Iterator

from ferrule.app.server import Server
from ferrule.client.targets import Command
from ferrule.doctor import source_files
from ferrule.doctor.report import Finding
from ferrule.server import porting
from ferrule.server.context import Context

# A node, the finding's code, what is wrong, and the fix.
_Found = tuple[ast.stmt | ast.expr | ast.keyword, str, str, str]
_Function = ast.FunctionDef | ast.AsyncFunctionDef

_CONTEXT = re.compile(r"(ferrule|fastmcp|mcp)\.(.*\.)?Context")
_IMPORTS = {
    r"(fastmcp|mcp)\..*\b(Tool|Resource|Prompt)Error": "Use `from ferrule import ToolError`.",
    r"(fastmcp|mcp)\..*\bget_access_token": "Use ctx.caller.",
    r"fastmcp\..*\bget_http_(headers|request)": "Use ctx.call.header(name).",
    r"fastmcp\..*\bget_(context|server)": "Give the handler a parameter `ctx: Context`.",
}
_PEER_PROTOCOL_ERROR = re.compile(r"(fastmcp|mcp)\.(.*\.)?(McpError|MCPError)")
_RUN_KEYWORDS = inspect.signature(Server.run).parameters
_HIDDEN_ERRORS = ("ValueError", "RuntimeError", "Exception")


def check(command: Command) -> list[Finding]:
    """The findings in the source of a server that the command starts, if it is a Ferrule server."""
    files = {path: _File(tree) for path, tree in source_files.read(command).items()}
    if not any(file.makes_server for file in files.values()):
        return []
    findings = []
    for path, file in sorted(files.items()):
        place = os.path.relpath(path) if path.is_relative_to(os.getcwd()) else path
        # A nested function is seen twice.
        found = {(node.lineno, code, text, fix) for node, code, text, fix in file.leftovers()}
        for line, code, text, fix in sorted(found):
            finding = Finding("tools", code, "server", f"{place}:{line} {text}.", fix)
            if code != "leftover":
                finding.severity = "advice"
            findings.append(finding)
    return findings


class _File:
    """One parsed file, and what its imported names stand for."""

    def __init__(self, tree: ast.Module) -> None:
        self._nodes = list(ast.walk(tree))
        self._imported: dict[str, str] = {}
        for node in self._nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._imported |= {one.asname or one.name: prefix + one.name for one in node.names}
        self.makes_server = any(map(self._is_new_server, self._nodes))
        self._servers = {
            ast.unparse(target)
            for node in self._nodes
            if isinstance(node, ast.Assign) and self._is_new_server(node.value)
            for target in node.targets
        }

    def leftovers(self) -> Iterator[_Found]:
        for node in self._nodes:
            if isinstance(node, _Function):
                yield from self._in_function(node)
            elif isinstance(node, ast.Call):
                yield from self._in_call(node)
            elif isinstance(node, ast.ClassDef):
                for base in node.bases:
                    yield from self._peer_name(base)
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in self._servers:
                fix = porting.SERVER_ATTRIBUTES.get(node.attr)
                if fix:
                    yield node, "leftover", f"uses {ast.unparse(node)}", fix

    def _full_name(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._full_name(node.value)}.{node.attr}"
        return self._imported.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def _is_new_server(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and self._full_name(node.func) == "ferrule.Server"

    def _peer_name(self, node: ast.expr) -> Iterator[_Found]:
        name = self._full_name(node)
        for pattern, fix in _IMPORTS.items():
            if re.fullmatch(pattern, name):
                yield node, "leftover", f"uses {name}", fix
        if _PEER_PROTOCOL_ERROR.fullmatch(name):
            yield node, "leftover", f"uses {name}", "Raise Ferrule's ToolError or ProtocolError."

    def _in_call(self, call: ast.Call) -> Iterator[_Found]:
        yield from self._peer_name(call.func)
        owner, _, method = ast.unparse(call.func).rpartition(".")
        is_run = method == "run" and owner in self._servers
        is_new = self._is_new_server(call)
        if is_new and len(call.args) > 1 and _is_like_instructions(call.args[1]):
            fix = "Write instructions=. The second argument of Server is the version."
            yield call, "leftover", "passes instructions where Server expects the version", fix
        package, _, kind = self._full_name(call.func).rpartition(".")
        renamed = porting.RESULT_KEYWORDS.get(kind, {}) if package == "ferrule" else {}
        for one in call.keywords:
            value = one.value.value if isinstance(one.value, ast.Constant) else ...
            name = one.arg or "_ported"  # What a ** holds cannot be seen.
            if is_new and name == "dependencies":
                fix = "Name the packages in your pyproject.toml."
                yield one, "unused-option", "has dependencies=, which Ferrule never installs", fix
            elif method == "tool" and name == "output_schema" and value is None:
                fix = "Write structured=False. Here None means the return annotation's schema."
                yield one, "leftover", "has output_schema=None", fix
            elif name in renamed:
                yield one, "leftover", f"passes {name}= to {kind}", renamed[name]
            elif is_run and name not in _RUN_KEYWORDS and not porting.is_harmless(name, value):
                fix = porting.KEYWORDS.get(name, "Remove it: Server.run has no such option.")
                yield one, "leftover", f"passes {name}= to run", fix

    def _in_function(self, function: _Function) -> Iterator[_Found]:
        parameters = [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]
        contexts = {one.arg for one in parameters if self._is_context(one.annotation)}
        # A helper's `ctx` with no annotation may be something else, so only known names count.
        maybe = {one.arg for one in parameters if one.arg == "ctx" and not one.annotation}
        is_tool, is_prompt = _is_decorated(function, "tool"), _is_decorated(function, "prompt")
        for node in ast.walk(function):
            match node:
                case ast.Await(ast.Call(ast.Attribute(ast.Name(ctx), name))):
                    if ctx in contexts | maybe and name in porting.NOT_AWAITED:
                        yield node, "leftover", f"awaits {ctx}.{name}", porting.NOT_AWAITED[name]
                case ast.Attribute(ast.Name(ctx), name, ast.Load()):
                    fix = porting.CONTEXT_ATTRIBUTES.get(name)
                    if ctx in contexts | maybe and fix:
                        yield node, "leftover", f"uses {ctx}.{name}", fix
                    elif ctx in contexts and not _context_has(name):
                        fix = "Ferrule's Context has no such attribute. See docs/moving.md."
                        yield node, "leftover", f"uses {ctx}.{name}", fix
                case ast.Raise(ast.Call(ast.Name(name))) if is_tool and name in _HIDDEN_ERRORS:
                    fix = "Raise ToolError for what the model should read."
                    yield node, "hidden-error", f"raises {name}, whose text no caller sees", fix
                case ast.Dict(keys) if is_prompt and _are_message_keys(keys):
                    fix = "Write Message(content, role). A dict is sent as the user's JSON text."
                    yield node, "leftover", "has a dict as a prompt's message", fix

    def _is_context(self, annotation: ast.expr | None) -> bool:
        match annotation:
            case ast.Constant(str(text)):
                return bool(_CONTEXT.fullmatch(self._imported.get(text, text)))
            case ast.BinOp(left, _, right):
                return self._is_context(left) or self._is_context(right)
            case ast.Subscript(outer, inner):
                is_optional = self._full_name(outer).endswith("Optional")
                return self._is_context(inner if is_optional else outer)
        return bool(annotation and _CONTEXT.fullmatch(self._full_name(annotation)))


def _is_decorated(function: _Function, method: str) -> bool:
    decorators = map(ast.unparse, function.decorator_list)
    return any(re.match(rf"[\w.]+\.{method}\b", one) for one in decorators)


def _are_message_keys(keys: list[ast.expr | None]) -> bool:
    return {key.value for key in keys if isinstance(key, ast.Constant)} == {"role", "content"}


def _context_has(name: str) -> bool:
    return hasattr(Context, name) or name in porting.CONTEXT_ALIASES or name.startswith("_")


def _is_like_instructions(node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        return not re.search(r"\d", str(node.value)[:2]) and len(str(node.value).encode()) > 12
    return "instruction" in ast.unparse(node).lower()
