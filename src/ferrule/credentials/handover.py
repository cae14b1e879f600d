"""What the credentials route does. `ferrule connect` is its client."""

import logging
import time
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from ferrule.client.errors import TransportError
from ferrule.core.caller import Caller
from ferrule.core.errors import ToolError, suggest
from ferrule.credentials.keyring import Keyring
from ferrule.credentials.logins import Begun, Logins
from ferrule.credentials.vault import Credential, Owner
from ferrule.wire.errors import INVALID_PARAMS, ProtocolError, brief
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule")

# Many servers refuse a longer header.
_LONGEST_SECRET = 8000
_LOGIN_SECONDS = 600


class _Request(msgspec.Struct, tag_field="action"):
    name: str


class _Describe(_Request, tag="describe"):
    pass


class _Save(_Request, tag="save"):
    secret: str


class _BeginLogin(_Request, tag="begin_login"):
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)]


class _FinishLogin(_Request, tag="finish_login"):
    begun: str
    # The query of the redirect.
    reply: dict[str, str]


class _Forget(_Request, tag="forget"):
    pass


_Action = _Describe | _Save | _BeginLogin | _FinishLogin | _Forget


class Handover:
    """A request concerns only its own caller's credential, and no reply holds one."""

    def __init__(self, keyrings: Iterable[Keyring]) -> None:
        self._keyrings = {keyring.name: keyring for keyring in keyrings}

    async def __call__(self, caller: Caller, body: Any) -> Json:
        """Answer a request's decoded body. Raises ProtocolError."""
        try:
            request: _Action = msgspec.convert(body, _Action)
        except msgspec.ValidationError:
            # The error itself could repeat a part of the secret.
            text = (
                "The request is not valid. Use `ferrule connect` of the server's Ferrule version."
            )
            raise ProtocolError(INVALID_PARAMS, text) from None
        try:
            return await self._answer(caller, request)
        except ToolError as error:
            raise ProtocolError(INVALID_PARAMS, str(error)) from None
        except TransportError as error:
            log.warning("The login of %r at %s failed: %r", caller.name, request.name, str(error))
            raise ProtocolError(INVALID_PARAMS, str(error)) from None

    async def _answer(self, caller: Caller, request: _Action) -> Json:
        keyring = self._keyring(request.name)
        owner = keyring.owner_of(caller)
        logins = keyring.logins
        match request:
            case _Describe():
                port = logins.redirect_port if logins else 0
                return {"kind": "oauth" if logins else "secret", "redirect_port": port}
            case _Forget():
                return {"caller": owner.name, "removed": await keyring.forget(owner)}
            case _BeginLogin() if logins:
                return await _begin_login(keyring, logins, owner, request.port)
            case _FinishLogin() if logins:
                credential = await _finish_login(keyring, logins, owner, request)
            case _Save() if not logins:
                credential = Credential(host=keyring.host, secret=_checked(request.secret, keyring))
            case _:
                kind = "a login in a browser" if logins else "a secret"
                raise ToolError(f"{keyring.name} takes {kind}. Run `ferrule connect` again.")
        await keyring.save(owner, credential)
        return {"caller": owner.name}

    def _keyring(self, name: str) -> Keyring:
        if name not in self._keyrings:
            known = f" Use one of: {', '.join(self._keyrings)}."
            hint = suggest(name, self._keyrings) or known
            raise ToolError(f"Nothing named {brief(name)} takes personal credentials here.{hint}")
        return self._keyrings[name]


async def _begin_login(keyring: Keyring, logins: Logins, owner: Owner, port: int) -> Json:
    """The caller carries the login's state, so that any worker can finish it."""
    async with logins.issuer() as issuer:
        page, begun = await issuer.begin(port)
    expires = time.time() + _LOGIN_SECONDS
    sealed = await keyring.vault.seal_for_a_while(owner, msgspec.to_builtins(begun), expires)
    return {"page": page, "begun": sealed}


async def _finish_login(
    keyring: Keyring, logins: Logins, owner: Owner, request: _FinishLogin
) -> Credential:
    begun = await keyring.vault.unseal(owner, request.begun)
    if begun is None:
        raise ToolError("This login is too old, or is not yours. Run `ferrule connect` again.")
    async with logins.issuer() as issuer:
        login = await issuer.finish(msgspec.convert(begun, Begun), request.reply)
    return Credential(host=keyring.host, login=login)


def _checked(secret: str, keyring: Keyring) -> str:
    secret = secret.removeprefix("\ufeff").strip()
    if not secret:
        raise ToolError("The secret is empty. Paste it again.")
    if len(secret) > _LONGEST_SECRET:
        raise ToolError(f"The secret is longer than {_LONGEST_SECRET} characters. Check it.")
    if not secret.isprintable():
        raise ToolError("The secret has a line break or an invisible character. Paste it again.")
    if keyring.settings.headers and not secret.isascii():
        raise ToolError("The secret goes in an HTTP header, so it must be ASCII. Paste it again.")
    return secret
