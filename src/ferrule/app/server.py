"""The public Server: the author's decorators, and the ways to run them."""

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Never, TypeVar, Unpack, overload

from ferrule.app import config as settings
from ferrule.app import logs, process
from ferrule.app.application import build
from ferrule.app.reload import ConfigSource, Reloader
from ferrule.app.running import connect, running
from ferrule.app.second_copy import warn_of_second_copy
from ferrule.core.call import Middleware, Predicate
from ferrule.core.caller import Caller
from ferrule.core.errors import SetupError
from ferrule.core.limits import Limits
from ferrule.registry.discovery import About
from ferrule.server.content import present
from ferrule.server.definition import Definition
from ferrule.server.options import (
    CacheScope,
    Icons,
    PromptOptions,
    ResourceOptions,
    ToolOptions,
    cache_hints,
    icon_list,
)
from ferrule.server.provider import Lifespan
from ferrule.transport.service import Service

if TYPE_CHECKING:
    from ferrule.transport.http.mounted import Mounted

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=Middleware)
P = TypeVar("P", bound=Predicate)
ConfigFile = str | os.PathLike[str] | EllipsisType | None


class Server:
    """An MCP server. Register functions with its decorators, then call `run` or mount `asgi`.

    Args:
        name: What clients are told. It also names the server's default store.
        version: What clients are told.
        title: A name for people to read.
        instructions: Tells a model how to use the server.
        icons: Each is a URL, or the specification's icon object.
        lifespan: A function without parameters that returns an async context manager. Each worker
            enters it once, and what it yields is `ctx.state`.
        page_size: How many items a page of a list has. By default there is only one page, because
            some hosts read only the first.
        cache_ttl: For how many seconds clients may keep the lists.
        cache_scope: "public" if callers may share a cached list.
        ignore_arguments: Argument names that a host adds by itself. They are dropped, not refused.
        limits: Bounds on sizes, counts and waits. `[limits]` in config.toml overrides them.
    """

    def __init__(
        self,
        name: str,
        version: str = "0.0.0",
        *,
        title: str | None = None,
        instructions: str | None = None,
        icons: Icons = (),
        lifespan: Lifespan | None = None,
        page_size: int | None = None,
        cache_ttl: float = 0,
        cache_scope: CacheScope = "private",
        ignore_arguments: Iterable[str] = (),
        limits: Limits | None = None,
        **_ported: Never,
    ) -> None:
        _check_ported(Server, _ported)
        if page_size is not None and page_size < 1:
            raise ValueError("page_size must be at least 1, or None for a single page")
        try:
            inspect.signature(lifespan or contextlib.nullcontext).bind()
        except TypeError:
            raise TypeError(
                "lifespan must be a function without parameters. What it yields is ctx.state."
            ) from None
        frame = inspect.currentframe()
        assert frame
        assert frame.f_back
        origin = os.path.realpath(frame.f_back.f_code.co_filename)
        del frame  # It refers to itself.
        info = present(name=name, version=version, title=title, icons=icon_list(icons))
        about = About(info, instructions, cache_hints(cache_ttl, cache_scope), page_size)
        self._definition = Definition(
            about, origin, lifespan, frozenset(ignore_arguments), limits or Limits()
        )

    @overload
    def tool(self, fn: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, fn: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Serve a function as a tool. Use it as a decorator, or call it while the server runs.

        The function's annotations become the tool's schemas, and its docstring the description.

        Args:
            fn: A `def` or `async def` function.
            **options: Any of the keyword arguments below.

        Keyword Args:
            name: The tool's name. The default is the function's.
            title: A name for people to read.
            description: Used in place of the docstring.
            icons: Each is a URL, or the specification's icon object.
            meta: The listing's `_meta`.
            input_schema: A JSON Schema, used in place of the parameters' annotations.
            output_schema: A JSON Schema, used in place of the return annotation.
            structured: False lists no output schema, and sends no structured content.
            timeout: The most seconds that each run may take.
            task: True runs it as a task. With "manual", it becomes one at `ctx.detach()`.
            task_required: Only clients with the tasks extension may call it.
            rerun: False makes an interrupted task fail. By default it is resumed.
            read_only: A hint that it changes nothing.
            destructive: A hint that it may delete or overwrite.
            idempotent: A hint that a second, equal call has no further effect.
            open_world: A hint that it reaches outside systems, such as the web.
            ui: An HTML file that shows the result as an MCP App. The path starts at the folder of
                the file that defines the function. `meta={"ui": ...}` gives the App's settings.
        """
        if fn is None:
            return lambda fn: self.tool(fn, **options)
        self._definition.catalog.add_tool(fn, **options)
        return fn

    def resource(self, uri: str, /, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
        """Return a decorator that serves a function as a resource.

        Args:
            uri: The resource's URI, or a URI template whose variables are the function's
                parameters: `{name}`, one `{+path}` that spans slashes, and a final `{?a,b}`.
            **options: Any of the keyword arguments below.

        Keyword Args:
            name: The resource's name. The default is the function's.
            title: A name for people to read.
            description: Used in place of the docstring.
            icons: Each is a URL, or the specification's icon object.
            meta: The listing's `_meta`.
            complete: Maps a variable to its suggestions: a list, or a function of the typed text.
            mime_type: The content's type. By default it follows from what the function returns.
            annotations: The specification's annotations, such as `audience` and `priority`.
            cache_ttl: For how many seconds clients may keep the content.
            cache_scope: "public" if callers may share the cached content.
        """
        if not isinstance(uri, str):
            raise TypeError('A resource needs its URI: write @server.resource("notes://today").')

        def register(fn: F) -> F:
            self._definition.catalog.add_resource(uri, fn, **options)
            return fn

        return register

    @overload
    def prompt(self, fn: F, /, **options: Unpack[PromptOptions]) -> F: ...
    @overload
    def prompt(self, /, **options: Unpack[PromptOptions]) -> Callable[[F], F]: ...
    def prompt(self, fn: Any = None, /, **options: Unpack[PromptOptions]) -> Any:
        """Serve a function as a prompt. Use it as a decorator, or call it while the server runs.

        Args:
            fn: A function that returns text or other content, a `Message`, or a list of them.
            **options: Any of the keyword arguments below.

        Keyword Args:
            name: The prompt's name. The default is the function's.
            title: A name for people to read.
            description: Used in place of the docstring.
            icons: Each is a URL, or the specification's icon object.
            meta: The listing's `_meta`.
            complete: Maps an argument to its suggestions: a list, or a function of the typed text.
        """
        if fn is None:
            return lambda fn: self.prompt(fn, **options)
        self._definition.catalog.add_prompt(fn, **options)
        return fn

    def middleware(self, fn: M, /) -> M:
        """Wrap every call in a function. The first one that you add is outermost.

        Args:
            fn: `async def fn(call, next)`. It returns `await next(call)`, or its own outcome.
        """
        if self._definition.running:
            raise RuntimeError("The server is running. Add middleware before it starts.")
        if not any(map(inspect.iscoroutinefunction, (fn, type(fn).__call__))):
            raise TypeError("Middleware must be `async def fn(call, next)`.")
        self._definition.middleware.append(fn)
        return fn

    def allow(self, fn: P, /) -> P:
        """Hide and refuse whatever a function does not return true for.

        Args:
            fn: `fn(caller, kind, name)`, where `kind` is "tool", "resource" or "prompt". It may be
                async. A plain `def` runs on the event loop, so make it quick.
        """
        if self._definition.running:
            raise RuntimeError("The server is running. Add the predicate before it starts.")
        inspect.signature(fn).bind("caller", "kind", "name")
        self._definition.predicates.append(fn)
        return fn

    @property
    def dependency_overrides(self) -> dict[Callable[..., Any], Callable[..., Any]]:
        """For tests: maps a function that `Depends` names to the one to call in its place."""
        return self._definition.dependency_overrides

    @dependency_overrides.setter
    def dependency_overrides(self, overrides: dict[Callable[..., Any], Callable[..., Any]]) -> None:
        given = dict(overrides)
        self._definition.dependency_overrides.clear()  # A running server holds this dict.
        self._definition.dependency_overrides.update(given)

    def include(self, other: "Server", /, *, prefix: str = "") -> None:
        """Serve another server's tools, resources and prompts too, in this process.

        Its lifespan runs inside this server's, and gives its own `ctx.state`. If it has none, it
        gets this server's state. Its middleware and predicates apply only to its own entries.

        Args:
            other: The server to include. Entries that it gets or loses later show here too.
            prefix: Goes before the names of its tools and prompts. URIs stay as they are.

        Raises:
            ValueError: Two entries would have one name, or a server would include itself.
        """
        if not isinstance(other, Server):
            raise TypeError(
                f"include takes a ferrule.Server, not {type(other).__name__}. "
                "Put any other MCP server under [upstreams] in config.toml."
            )
        if not isinstance(prefix, str):
            raise TypeError('prefix must be text, as in prefix="billing_".')
        if self._definition.running:
            raise RuntimeError("The server is running. Call include before it starts.")
        included = definition_of(other)
        try:
            self._definition.include(included, prefix)
        except ValueError as error:
            raise ValueError(f"Cannot include {included.name!r}: {error}.") from None

    def remove_tool(self, name: str) -> None:
        """Stop serving a tool, and tell clients. Safe from any thread.

        Args:
            name: The tool's name. An unknown one raises `KeyError`.
        """
        self._definition.catalog.remove("tool", name)

    def remove_resource(self, uri: str) -> None:
        """Stop serving a resource, and tell clients. Safe from any thread.

        Args:
            uri: The URI or template, as it was registered. An unknown one raises `KeyError`.
        """
        self._definition.catalog.remove("template" if "{" in uri else "resource", uri)

    def remove_prompt(self, name: str) -> None:
        """Stop serving a prompt, and tell clients. Safe from any thread.

        Args:
            name: The prompt's name. An unknown one raises `KeyError`.
        """
        self._definition.catalog.remove("prompt", name)

    def resource_updated(self, uri: str, *, tenant: str | None = None) -> None:
        """Tell a resource's subscribers, on every worker, that it changed. Safe from any thread.

        Args:
            uri: The resource's URI.
            tenant: Tell only the callers of this tenant.
        """
        self._definition.catalog.resource_updated(str(uri), tenant)

    def run(
        self,
        transport: str | None = None,
        *,
        host: str | None = None,
        port: int | None = None,
        path: str | None = None,
        workers: int | None = None,
        store: str | None = None,
        reload: bool = False,
        config: ConfigFile = ...,
        **_ported: Never,
    ) -> None:
        """Serve until stopped. A wrong setting ends the program with status 2.

        Arguments override FERRULE_* environment variables, which override the configuration file.

        Args:
            transport: "stdio" (the default), "streamable-http" or "sse".
            host: The address to listen on. The default is 127.0.0.1.
            port: The default is 8000. 0 takes any free port.
            path: The endpoint's path. The default is /mcp.
            workers: How many processes share the port.
            store: What workers share: `sqlite:///FILE` or `redis://HOST`.
            reload: Restart when a .py or .toml file in the main script's folder changes.
            config: The configuration file, or None for none. The default is the `config.toml`
                beside the main script, if there is one.
        """
        _check_ported(Server.run, _ported)
        if process.importing:
            return  # The command that imports this file runs the server, with its own flags.
        script = getattr(sys.modules["__main__"], "__file__", None)
        folder = Path(script).resolve().parent if script else Path.cwd()
        file = None if config is None or config is ... else Path(config)
        if config is ... and script and (folder / settings.FILE_NAME).is_file():
            file = folder / settings.FILE_NAME
        arguments = dict(
            transport=transport, host=host, port=port, path=path, workers=workers, store=store
        )
        watched = [folder] if reload else []
        try:
            source = self._source(file, arguments)
            loaded = source.read()
            logs.set_format(loaded.logging)
            warn_of_second_copy(Server)
            process.run(loaded, lambda: build(self._definition, loaded), source, watched)
        except SetupError as error:
            with contextlib.suppress(OSError):
                print(f"ferrule: {error}", file=sys.stderr)
            sys.exit(2)

    def asgi(
        self,
        path: str | None = None,
        *,
        store: str | None = None,
        allowed_hosts: Sequence[str] | None = None,
        allowed_origins: Sequence[str] | None = None,
        config: ConfigFile = ...,
    ) -> "Mounted":
        """Return an ASGI application, to mount in another or to give to any ASGI server.

        Each call makes a separate application, which may have its own configuration.

        Args:
            path: The endpoint's path below the mount. The default is /mcp.
            store: What workers share: `sqlite:///FILE` or `redis://HOST`.
            allowed_hosts: `Host` names to accept besides loopback, such as `*.example.com`.
            allowed_origins: Origins of web pages that may call the server.
            config: The configuration file. By default none is read.

        Raises:
            SetupError: A setting is wrong. Or `config` is not given, and a `config.toml` beside
                the server has rules that would be ignored. Pass None to ignore them.
        """
        from ferrule.transport.http.mounted import Mounted

        if config is ...:
            settings.refuse_to_ignore(Path(self._definition.origin).with_name(settings.FILE_NAME))
            config = None
        file = Path(config) if config else None
        arguments = dict(
            path=path, store=store, allowed_hosts=allowed_hosts, allowed_origins=allowed_origins
        )
        source = self._source(file, arguments)
        application = build(self._definition, source.read())

        @contextlib.asynccontextmanager
        async def serve() -> AsyncIterator[Service]:
            nonlocal application
            async with running(application, shared=True) as started:
                try:
                    async with Reloader(started, source, owns_process=False).active():
                        yield started.service
                finally:
                    application = started.application  # For the next start, if there is one.

        return Mounted(serve)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_"):
                return object.__getattribute__(self, name)
            from ferrule.server import porting

            raise porting.missing_attribute(self, name, porting.SERVER_ATTRIBUTES)

    def _source(self, file: Path | None, arguments: dict[str, Any]) -> ConfigSource:
        place = file and file.absolute()  # A lifespan may change the folder.
        load = functools.partial(settings.load, place, arguments, self._definition.limits)
        return ConfigSource(load, [place] if place else [])

    @contextlib.asynccontextmanager
    async def _connect(
        self, write: Callable[[bytes], None], caller: Caller | None = None
    ) -> AsyncIterator[Callable[[bytes], None]]:
        """Serve one in-process client, with a store that goes when it does."""
        import tempfile

        with tempfile.TemporaryDirectory(prefix="ferrule-") as folder:
            table = settings.ServerTable(store=f"{settings.SQLITE}{folder}/state.db")
            config = settings.Config(table, limits=self._definition.limits)
            async with connect(build(self._definition, config), write, caller) as receive_line:
                yield receive_line


def _check_ported(function: Callable[..., Any], keywords: dict[str, Any]) -> None:
    """A keyword that is not Ferrule's may be FastMCP's or the official SDK's."""
    if keywords:
        from ferrule.server import porting

        porting.check_keywords(function, keywords)


def definition_of(server: Server) -> Definition:
    """What `build` takes."""
    return server._definition  # noqa: SLF001 - Server is public, and its definition must not be.
