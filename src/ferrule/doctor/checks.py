"""Connecting as a host would, and noting what goes wrong. No tool is called."""

import asyncio
import contextlib
import dataclasses
from collections import deque
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from ferrule.app.plural import counted
from ferrule.client import health, negotiation
from ferrule.client.auth.options import Auth
from ferrule.client.callbacks import RequestHandler
from ferrule.client.connection import Connection
from ferrule.client.errors import DetailedTransportError, Silence, TransportError
from ferrule.client.legacy import LegacyConnection
from ferrule.client.link import Options
from ferrule.client.targets import Command, Remote, Resolved
from ferrule.client.trace import Trace
from ferrule.client.transports.base import Channel
from ferrule.core import redaction
from ferrule.core.call import Call, Finished
from ferrule.core.version import VERSION
from ferrule.doctor import leftovers, strict, tools
from ferrule.doctor.diagnosis import diagnose
from ferrule.doctor.report import Finding, Report
from ferrule.wire import messages, revisions
from ferrule.wire.errors import METHOD_NOT_FOUND, ProtocolError, brief
from ferrule.wire.headers import is_loopback
from ferrule.wire.messages import LISTS, Json

_FAILURES = (TransportError, ProtocolError)

_USUAL_PATHS = ("/mcp", "/mcp/", "/sse", "/", "/api/mcp", "/mcp/sse", "/v1/mcp")
_FOREIGN_ORIGIN = "https://another-site.example"
_ITEM_NOUNS = {
    "tools": "tool",
    "prompts": "prompt",
    "resources": "resource",
    "resourceTemplates": "resource template",
}


class Doctor:
    """Checks one server, step by step."""

    def __init__(
        self,
        target: Resolved,
        *,
        revision: str | None = None,
        auth: Auth | None = None,
        timeout: float | None = None,
        trace: Callable[[Json], object] = lambda record: None,
    ) -> None:
        self.report = Report()
        self._target = target
        self._trace = trace
        self._records: deque[Json] = deque(maxlen=200)
        self._junk_records: list[Json] = []
        # Some servers list a tool that asks only to a client that can be asked.
        declining = RequestHandler(lambda question: None, lambda request: None, roots=[])
        self._options = Options(
            info={"name": "ferrule-doctor", "version": VERSION},
            capabilities=declining.capabilities(),
            ask=declining.ask,
            notify=lambda method, params: None,
            revision=revision,
            auth=auth,
            timeout=timeout or 10,
            trace=Trace(self._record),
        )

    async def run(self) -> Report:
        """Run every check that can be reached, and return the report."""
        try:
            connection = await negotiation.connect(self._target, self._options)
        except _FAILURES as error:
            await self._could_not_connect(error)
            return self.report
        try:
            self._record_connection(connection)
            listed = await self._check_lists(connection)
            await self._check_parts(connection)
        finally:
            await connection.close()
        self._check_stdout()
        if listed is not None:
            rejected = getattr(connection, "rejected", {})
            is_legacy = connection.revision in revisions.LEGACY
            self.report.steps["tools"], findings = await check_tools(listed, rejected, is_legacy)
            self.report.findings += findings
            if isinstance(self._target, Command):
                self.report.findings += leftovers.check(self._target)
            await self._check_other_clients(connection)
        return self.report

    def _record(self, record: Json) -> None:
        self._records.append(record)
        if record["from"] == "server" and len(self._junk_records) < 5 and _is_junk(record):
            self._junk_records.append(record)
        self._trace(record)

    def _add(self, finding: Finding) -> None:
        finding.exchange = finding.exchange or _last_exchange(list(self._records))
        self.report.steps.setdefault(finding.step, "")
        self.report.findings.append(finding)

    async def _could_not_connect(self, error: TransportError | ProtocolError) -> None:
        finding = diagnose(error, self._target, connected=False)
        self._check_stdout()
        self._add(finding)
        if finding.step != "reach" and finding.code != "silence":
            self.report.steps.setdefault("reach", "it answers")
        if finding.code == "path" and isinstance(self._target, Remote):
            await self._find_path(self._target, finding)

    async def _find_path(self, target: Remote, finding: Finding) -> None:
        parts = urlsplit(target.url)
        options = dataclasses.replace(self._options, timeout=min(self._options.timeout, 3))
        for path in dict.fromkeys([*_USUAL_PATHS, f"{parts.path.rstrip('/')}/mcp"]):
            if path == parts.path:
                continue
            url = parts._replace(path=path).geturl()
            try:
                connection = await negotiation.connect(
                    dataclasses.replace(target, url=url), options
                )
                await connection.close()
            except _FAILURES as error:
                if getattr(error, "status", None) != 401:
                    continue
                finding.fix = f"Try {redaction.url(url)}, which asks for credentials."
            else:
                finding.fix = f"Use {redaction.url(url)}, where an MCP server answers."
            return
        finding.fix += f" None of the usual paths answered: {', '.join(_USUAL_PATHS)}."

    def _record_connection(self, connection: Connection) -> None:
        steps, found = self.report.steps, connection.discovered
        steps["reach"] = "it answers"
        if isinstance(self._target, Remote):
            is_sse = isinstance(connection.link.transport, Channel)
            transport = "HTTP+SSE (2024)" if is_sse else "Streamable HTTP"
            steps["path"] = f"{connection.label} speaks {transport}"
            steps["headers"] = "accepted"
            sent = any("Authorization" in one.get("headers", ()) for one in self._records)
            steps["auth"] = "credentials accepted" if sent else "no credentials needed"
        steps["revisions"] = ", ".join(map(str, found["supportedVersions"]))
        meta = found.get("_meta")
        info = meta.get(messages.SERVER_INFO) if isinstance(meta, dict) else None
        who = f"{info.get('name')} {info.get('version')}" if isinstance(info, dict) else "unnamed"
        steps["handshake"] = f"{who}, over {connection.revision}"

    async def _check_lists(self, connection: Connection) -> list[Json] | None:
        """The tools, or None after a fault."""
        found: dict[str, list[Json]] = {}
        session = connection.link.headers
        for method, (name, *_) in LISTS.items():
            if name == "tools" or connection.offers(method.partition("/")[0]):
                try:
                    pages = await connection.pages(method, _fetcher(connection, method))
                except _FAILURES as error:
                    optional = name == "resourceTemplates" or not connection.offers(
                        method.partition("/")[0]
                    )
                    if optional and getattr(error, "code", None) == METHOD_NOT_FOUND:
                        continue
                    self._add(diagnose(error, self._target, connected=True))
                    return None
                found[name] = [item for page in pages for item in page[name]]
        if connection.link.headers is not session:
            lost = DetailedTransportError(
                "The server does not know the session that it has just created.", kind="session"
            )
            self._add(diagnose(lost, self._target, connected=True))
        self.report.steps["lists"] = ", ".join(
            counted(len(items), _ITEM_NOUNS[name]) for name, items in found.items()
        )
        return found.get("tools", [])

    async def _check_parts(self, connection: Connection) -> None:
        fetch = _fetcher(connection, messages.HEALTH)
        fix = "See the server's log for the cause, or run ferrule check on its configuration."
        for problem in await health.problems(
            connection.discovered["capabilities"], lambda: fetch({})
        ):
            self._add(Finding("lists", "part-down", "server", problem, fix))

    def _check_stdout(self) -> None:
        stray = self._junk_records
        if stray and not isinstance(self._target, Remote):
            first = stray[0].get("text", stray[0].get("message"))
            problem = f"The server writes something other than JSON-RPC to stdout: {brief(first)}."
            fix = "Send prints and logs to stderr. Many hosts disconnect at such a line."
            self._add(Finding("handshake", "junk", "server", problem, fix, exchange=list(stray)))

    def _advise(self, step: str, code: str, problem: str, fix: str) -> None:
        self._add(Finding(step, code, "server", problem, fix, "advice"))

    async def _check_other_clients(self, connection: Connection) -> None:
        """Try what real hosts do and Ferrule does not. A refusal here is advice."""
        target = self._target
        if not isinstance(target, Remote):
            await self._check_legacy_handshake()
        elif connection.link.transport.streams:
            await self._check_legacy_handshake()
            await self._check_accept(target, connection)
            await self._check_origins(target, connection)
        else:
            problem = "It speaks only the deprecated HTTP+SSE transport."
            self._advise("path", "old-transport", problem, "Serve Streamable HTTP too.")
            await self._check_origins(dataclasses.replace(target, sse=True), connection)

    async def _check_legacy_handshake(self) -> None:
        if self._options.revision == revisions.MODERN:
            return
        step, error = await self._skip_initialized(self._target)
        if isinstance(error, Silence) and step == "initialize":
            fix = "If it only starts slowly, raise --timeout. If not, serve legacy revisions too."
            self._advise("revisions", "silence", f"A legacy client gets no answer: {error}", fix)
        elif error and step == "initialize":
            fix = "Serve the legacy revisions too. Many hosts support only those."
            self._advise("revisions", "modern-only", f"It refuses initialize: {error}", fix)
        elif error:
            problem = f"It requires notifications/initialized before any request: {error}"
            fix = "Send that notification after initialize, in curl and scripts too."
            self._advise("handshake", "initialized", problem, fix)

    async def _check_accept(self, target: Remote, connection: Connection) -> None:
        if await self._status(target, connection, {"Accept": "application/json"}) == 406:
            problem = "It answers 406 to a client that accepts only JSON, as curl scripts often do."
            fix = "Send Accept: application/json, text/event-stream."
            self._advise("headers", "accept", problem, fix)

    async def _check_origins(self, target: Remote, connection: Connection) -> None:
        parts = urlsplit(target.url)
        own = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        if await self._status(target, connection, {"Origin": own}) in (400, 403):
            problem = f"It refuses the Origin {own}, so no browser client can use it."
            fix = "Add the client's Origin to the allowed origins."
            self._advise("headers", "origin", problem, fix)
        elif (
            is_loopback(parts.hostname or "")
            and await self._status(target, connection, {"Origin": _FOREIGN_ORIGIN}) == 200
        ):
            problem = "It accepts any Origin, so a web page that you visit could reach it."
            fix = "Refuse unknown Origin and Host headers."
            self._advise("headers", "any-origin", problem, fix)

    async def _skip_initialized(self, target: Resolved) -> tuple[str, Exception | None]:
        """Open a legacy session and skip `notifications/initialized`. Returns how far it got."""
        step, options = "initialize", self._options
        try:
            async with negotiation.open_link(
                negotiation.transport_for(target, options), options
            ) as link:
                session = LegacyConnection(link, options.revision or revisions.NEWEST_LEGACY.name)
                await session.initialize()
                step = "tools/list"
                if session.offers("tools"):
                    await link.request(step, {}, timeout=min(options.timeout, 3))
                await session.close()
        except _FAILURES as error:
            return step, error
        return step, None

    async def _status(
        self, target: Remote, like: Connection, headers: dict[str, str]
    ) -> int | None:
        varied = dataclasses.replace(target, headers={**target.headers, **headers})
        with contextlib.suppress(ProtocolError):
            try:
                options = dataclasses.replace(self._options, revision=like.revision)
                connection = await negotiation.connect(varied, options)
                await connection.close()
            except TransportError as error:
                return error.status
            return 200
        return None


async def check_tools(
    listed: list[Json], rejected: dict[str, str], is_legacy: bool
) -> tuple[str, list[Finding]]:
    """A summary, and the findings. Thousands of schemas would stall the event loop."""
    summary, findings = await asyncio.to_thread(tools.check, listed, rejected)
    return summary, findings + await asyncio.to_thread(strict.check, listed, is_legacy)


def _fetcher(connection: Connection, method: str) -> Callable[[Json], Awaitable[Json]]:
    async def fetch(params: Json) -> Json:
        capabilities = connection.link.options.capabilities
        outcome = await connection.handle(
            Call(method, params, connection.revision, capabilities, lambda *_: None)
        )
        if not isinstance(outcome, Finished):
            raise connection.garbled(method, "asks for input")
        return outcome.result

    return fetch


def _is_junk(record: Json) -> bool:
    if "message" not in record:
        return "text" in record
    parts = record["message"] if isinstance(record["message"], list) else [record["message"]]
    return any(isinstance(messages.parse(part), messages.Malformed) for part in parts)


def _last_exchange(records: list[Json]) -> list[Json]:
    """The last request, and what came of it. Later GETs and DELETEs only tidy up or probe."""
    requests = [
        at
        for at, one in enumerate(records)
        if one["from"] == "client"
        and isinstance(one.get("message"), dict)
        and "id" in one["message"]
    ]
    if not requests:
        return records[-10:]
    start, rest = requests[-1], records[requests[-1] + 1 :]
    ends = [at for at, one in enumerate(rest) if one["from"] == "client" and "http" in one]
    head = records[start - 1 : start] if start and "http" in records[start - 1] else []
    if ends:
        rest = rest[: ends[0]]
    return [*head, records[start], *rest[-10:]]
