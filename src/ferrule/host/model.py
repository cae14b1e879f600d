"""An OpenAI-compatible chat-completions endpoint."""

import contextlib
import os
import re
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from ferrule.client.targets import is_url
from ferrule.core import redaction
from ferrule.core.errors import SetupError, needs_extra
from ferrule.host.dialect import Dialect
from ferrule.host.errors import ModelError, TooLong
from ferrule.host.reply import Reply
from ferrule.wire.headers import is_loopback
from ferrule.wire.messages import Json

try:
    import openai
except ImportError:
    raise needs_extra("Talking to a model", "chat") from None

_CHECK_URL = "Check --base-url or OPENAI_BASE_URL, which usually ends in /v1."
_CHECK_MODEL = "Check --model or OPENAI_MODEL."
_SILENCE_SECONDS = 300
_MOST_CHARACTERS = 40_000_000
_MOST_CALLS = 128
_LISTING_SECONDS = 5
# Under which key a listed model has its context window: in vLLM, llama.cpp, OpenRouter and so on.
_WINDOW_KEYS = ("max_model_len", "n_ctx", "context_length", "context_window", "max_context_length")
# Values of finish_reason for a reply that the endpoint itself gave up.
_FAILED = (
    "insufficient_system_resource",
    "error",
    "network_error",
    "abort",
    "aborted",
    "function_call_filter",
    "malformed_function_call",
)
_TOO_MANY_TOOLS = re.compile(
    r"\b(tools|functions)\W+(array too long|maximum number)|too many (tools|functions)"
    r"|maximum tools|(at most|max\w* of|more than) \d+ (tools|function)",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|(prompt|input|messages?|conversation)( is| are)? too long"
    r"|input (token count|length)|(prompt|model) length|model token limit|too many tokens",
    re.IGNORECASE,
)


class _Refused(ModelError):
    """The endpoint found fault with a request, in these `words`."""

    def __init__(self, message: str, words: str) -> None:
        super().__init__(message)
        self.words = words


class Model:
    """One model at one endpoint. Its failures are raised as ModelError."""

    def __init__(self, name: str | None, base_url: str | None, api_key: str | None) -> None:
        self.name = name or os.environ.get("OPENAI_MODEL", "")
        url = (base_url or os.environ.get("OPENAI_BASE_URL", "")).strip()
        self._key = (api_key or os.environ.get("OPENAI_API_KEY", "")).strip()
        self._dialect = Dialect()
        self._where = f"The model endpoint {redaction.url(url)}"
        try:
            parts = urlsplit(url)
            if not (is_url(url) and url.isprintable() and parts.hostname and parts.port != 0):
                raise ValueError
        except ValueError:
            raise SetupError(
                "Name the model's endpoint with --base-url or OPENAI_BASE_URL, "
                "as in http://127.0.0.1:11434/v1."
            ) from None
        if not (self._key.isascii() and self._key.isprintable()):
            raise SetupError(
                "OPENAI_API_KEY has an invisible or non-ASCII character. Copy it again."
            )
        # Otherwise OPENAI_CUSTOM_HEADERS could put another key in its place.
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else None
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=self._key or "none",  # Local servers want none, but the library does.
            default_headers=headers,
            timeout=openai.Timeout(_SILENCE_SECONDS, connect=10),
            http_client=openai.DefaultAsyncHttpxClient(trust_env=not is_loopback(parts.hostname)),
        )

    async def open(self) -> None:
        """An endpoint that has one model needs no name for it."""
        if not self.name:
            with self._as_model_error():
                offered = [one.id for one in (await self._client.models.list()).data]
            if len(offered) != 1:
                raise SetupError(
                    f"Choose a model with --model or OPENAI_MODEL: {', '.join(offered[:30])}."
                )
            self.name = offered[0]

    async def context_window(self) -> int | None:
        """The model's window in tokens, if the endpoint's list of models gives it."""
        client = self._client.with_options(timeout=_LISTING_SECONDS, max_retries=0)
        with contextlib.suppress(ModelError), self._as_model_error():
            listed: list[Json] = [
                one.to_dict(warnings=False) for one in (await client.models.list()).data
            ]
            for model in listed:
                # A server of one model answers to any name.
                if model.get("id") == self.name or len(listed) == 1:
                    return _window_of(model)
        return None

    async def close(self) -> None:
        """Close the HTTP client."""
        await self._client.close()

    async def complete(
        self,
        messages: list[Json],
        on_text: Callable[[str], Awaitable[None]] | None = None,
        **options: Any,
    ) -> Reply:
        """Get the model's next reply. `on_text` gets its text as it arrives."""
        request = self._dialect.request(messages, options)
        while True:
            try:
                reply = await self._reply_to(request, on_text)
            except _Refused as refusal:
                self._dialect.learn(refusal.words, request)
                refused, request = request, self._dialect.request(messages, options)
                if request == refused:
                    raise ModelError(str(refusal)) from None
            else:
                self._dialect.note_reply(reply.message())
                return reply

    async def _reply_to(
        self, request: Json, on_text: Callable[[str], Awaitable[None]] | None
    ) -> Reply:
        reply = Reply()
        try:
            async with contextlib.aclosing(self._stream(reply, request)) as texts:
                async for text in texts:
                    if on_text:
                        await on_text(text)
        except TooLong as error:
            if reply.text:  # Another attempt would show the user a second beginning.
                raise ModelError(str(error)) from None
            raise
        if not reply.size:
            raise ModelError(f"{self._where} sent no stream of chat completions. {_CHECK_URL}")
        if not reply.finish:
            raise ModelError(f"{self._where} stopped in the middle of its reply. Try again.")
        if reply.finish in _FAILED:
            raise ModelError(
                f"{self._where} could not finish its reply ({reply.finish}). Try again."
            )
        for call in reply.calls:
            call["id"] = call["id"] or f"call_{secrets.token_hex(8)}"
        return reply

    async def _stream(self, reply: Reply, request: Json) -> AsyncGenerator[str]:
        with self._as_model_error():
            stream = await self._client.chat.completions.create(
                model=self.name, stream=True, **request
            )
            async with stream:
                async for chunk in stream:
                    fields: Json = chunk.to_dict(warnings=False)
                    for choice in (fields.get("choices") or ())[:1]:
                        text = reply.add_chunk(choice)
                        if text:
                            yield text
                    if reply.size > _MOST_CHARACTERS or len(reply.calls) > _MOST_CALLS:
                        raise ModelError(
                            f"{self._where} sent a reply that does not end. Try another model."
                        )

    @contextlib.contextmanager
    def _as_model_error(self) -> Iterator[None]:
        try:
            yield
        except ModelError:
            raise
        except Exception as error:
            raise self._error(error) from None

    def _error(self, error: Exception) -> ModelError:
        if isinstance(error, openai.APITimeoutError):
            problem = "did not answer in time"
        elif isinstance(error, openai.APIConnectionError):
            problem = "cannot be reached, or closed the connection"
        elif isinstance(error, openai.APIError):
            return self._api_error(error)
        else:
            problem = f"sent an incomplete reply, or is not a chat API ({type(error).__name__})"
        return ModelError(self._without_key(f"{self._where} {problem}. {_CHECK_URL}"))

    def _api_error(self, error: openai.APIError) -> ModelError:
        where = self._without_key(self._where)
        # There is none if the error came within the stream.
        status = error.status_code if isinstance(error, openai.APIStatusError) else None
        if status == 401:  # Its words often quote a part of the key.
            fix = "Check" if self._key else "Set"
            return ModelError(f"{where} refused the key (HTTP 401). {fix} OPENAI_API_KEY.")
        message, code = _message_and_code(error.body)
        words = " ".join(self._without_key(message).split())[:2000]
        said = f", saying {words[:300]!r}" if words and not words.startswith("<") else ""
        event = f"answered HTTP {status}" if status else "failed in the middle of its reply"
        problem, clues = f"{where} {event}{said}.", f"{words} {code}"
        if status in (402, 429):
            fix = "That is a rate limit or quota. Wait, or check the account of OPENAI_API_KEY."
        elif _TOO_MANY_TOOLS.search(clues):
            fix = "It takes fewer tools. Lower --max-tools, and the model will search for them."
        elif status == 413 or _TOO_LONG.search(clues):
            return TooLong(
                f"{problem} The request is too long for it. Ask a shorter question, "
                "or lower --max-tools or --max-result."
            )
        else:
            fix = _fix(status, clues)
        text = f"{problem} {fix}"
        return _Refused(text, words) if status in (400, 422) else ModelError(text)

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, redaction.HIDDEN) if len(self._key) > 4 else text


def _fix(status: int | None, clues: str) -> str:
    if status is None:
        return "Try again."
    if status < 500 and "model" in clues.lower().replace("/models", ""):
        return _CHECK_MODEL
    if status == 403:
        return "Check what OPENAI_API_KEY is allowed to use."
    return _CHECK_URL if status in (404, 405) else "Check its log, or try again."


def _message_and_code(body: Any) -> tuple[str, Any]:
    if isinstance(body, list) and body and isinstance(body[0], dict):  # As Gemini sends it.
        body = body[0].get("error")
    if not isinstance(body, dict):
        return str(body or ""), None
    message = str(body.get("message") or body.get("detail") or "")
    # OpenRouter has the provider's own words there.
    metadata = body.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        message = f"{message}: {metadata['raw']}"
    return message, body.get("code")


def _window_of(model: Json) -> int | None:
    facts = model | (model.get("meta") or {})
    sizes = (facts.get(key) for key in _WINDOW_KEYS)
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)
