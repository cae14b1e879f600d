"""What every kind of snippet is made from."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ferrule.client.auth.options import Auth, OAuth
from ferrule.client.resolver import ferrule_run
from ferrule.client.targets import Command, Remote
from ferrule.replay.call_secrets import CallSecrets, Text, Variable
from ferrule.replay.secrets import of_connection
from ferrule.wire import headers
from ferrule.wire.messages import Json
from ferrule.wire.revisions import MODERN


class Inexpressible(Exception):
    """This kind of snippet cannot make this call."""


@dataclass(frozen=True)
class Endpoint:
    """A server, and how it is reached."""

    target: Remote | Command
    auth: Auth | None = None
    # The revision in use, and whether the user asked for it.
    revision: str = MODERN
    is_pinned: bool = False
    # A login that was saved earlier is in use.
    is_logged_in: bool = False


@dataclass(frozen=True)
class Snippet:
    """Code, with the environment variables to set and the placeholders to fill before it runs."""

    text: str
    variables: Sequence[str]
    placeholders: Sequence[str]


class RedactedCall:
    """The parts of a call, with variables and placeholders where its secrets were."""

    def __init__(self, endpoint: Endpoint, params: Json, sends_token: bool = False) -> None:
        target, auth = endpoint.target, endpoint.auth
        known = {*of_connection(target, auth), *filter(None, getattr(target, "secrets", ()))}
        self.secrets = secrets = CallSecrets(known)
        self.url: Text = []
        self.argv: list[Text] = []
        self.is_program = False
        self.headers: dict[str, Variable] = {}
        self.environment: dict[str, Variable] = {}
        self.token: Variable | None = None
        if isinstance(target, Command):
            for name, value in target.env.items():
                self.environment[name] = secrets.environment(name, value)
            script = _script(target.argv)
            self.is_program = script is None
            self.argv = [[script]] if script else secrets.command(target.argv)
        else:
            self.url = secrets.url(target.url)
            for name, value in target.headers.items():
                self.headers[name] = secrets.variable(name, value)
            if isinstance(auth, str) or (sends_token and logs_in(endpoint)):
                self.token = secrets.environment(
                    "FERRULE_TOKEN", auth if isinstance(auth, str) else ""
                )
                self.environment[self.token.name] = self.token
            elif auth and auth.client_secret:
                secret = secrets.environment("FERRULE_CLIENT_SECRET", auth.client_secret)
                self.environment[secret.name] = secret
        self.params = secrets.arguments({k: v for k, v in params.items() if k != "_meta"})

    def target_word(self) -> Text:
        """TARGET on the command line. Ferrule splits a command into words once more."""
        if not self.is_program:
            return self.argv[0] if self.argv else self.url
        text: Text = []
        for word in self.argv:
            text += [" "] if text else []
            for piece in word:
                text += [shlex.quote(piece)] if isinstance(piece, str) else ["'", piece, "'"]
        return text

    def snippet(self, text: str) -> Snippet:
        """Code for this call, with what it needs."""
        return Snippet(text, self.secrets.variables, self.secrets.placeholders)


def is_plain(method: str, params: Json) -> bool:
    """Whether a request has a name and arguments, and nothing else that a server would act on."""
    key = headers.NAMED_BY.get(method, "")
    allowed = {key, "_meta"} if key == "uri" else {key, "_meta", "arguments"}
    return (
        isinstance(params.get(key), str)
        and params.keys() <= allowed
        and isinstance(params.get("arguments", {}), dict)
    )


def logs_in(endpoint: Endpoint) -> bool:
    """Whether requests carry a token that comes from a login."""
    auth = endpoint.auth
    if isinstance(auth, OAuth):
        return bool(auth.open_url or endpoint.is_logged_in)
    return auth is not None


def _script(argv: Sequence[str]) -> str | None:
    """The file that the user named, if this is the command that a client makes for one."""
    return next((word for word in argv if list(argv) == ferrule_run(word)), None)
