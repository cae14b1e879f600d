"""Looking at personal upstreams in a trial, with the credentials that one caller has stored."""

import contextlib
from collections.abc import AsyncIterator

from ferrule.app.application import Application
from ferrule.app.stores import open_for_command
from ferrule.core.call import Call, set_scope
from ferrule.core.caller import Caller
from ferrule.core.errors import SetupError
from ferrule.core.scope import RequestScope
from ferrule.core.store import StoreError
from ferrule.credentials.vault import Vault, sources_by_tenant
from ferrule.gateway.personal import PersonalProvider
from ferrule.wire import revisions


@contextlib.asynccontextmanager
async def borrowed(application: Application, url: str | None, name: str) -> AsyncIterator[Call]:
    """A call of the caller `name`, whose credentials are read from the real store at `url`."""
    definition = application.definition
    providers = [one for one in application.registry.providers if isinstance(one, PersonalProvider)]
    stack = contextlib.AsyncExitStack()
    opening = open_for_command(url, definition.about.info["name"], definition.origin)
    store = await stack.enter_async_context(opening)
    try:
        tenants = set(await sources_by_tenant(store, name))
        if len(tenants) != 1:
            problem = "is in several tenants" if tenants else "has not run `ferrule connect`"
            raise SetupError(f"{name!r} {problem}. Name another caller with --as.")
        for provider in providers:
            provider.keyring.vault = Vault(store, provider.name)
        caller = Caller(name, (), tenants.pop())
        call = Call("tools/list", {}, revisions.MODERN, {}, lambda *_: None, caller)
        set_scope(call, RequestScope(caller))
        yield call
    except StoreError as error:
        raise SetupError(error.detail) from None
    finally:
        for provider in providers:
            await provider.close()  # A refresh that is under way still needs the store.
        await stack.aclose()
