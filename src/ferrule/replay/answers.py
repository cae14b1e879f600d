"""Giving a call's saved answers to the server's questions."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from ferrule.client.errors import TransportError
from ferrule.core.errors import Declined
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json


class SavedAnswers:
    """Answers in order. A question that has no answer is refused, and `check` reports it."""

    def __init__(self, answers: Iterable[Json] = ()) -> None:
        self._answers = deque(answers)
        self._unanswered: str | None = None

    def elicit(self, question: Json) -> Any:
        """The next answer, as a client's `on_elicit` gives it."""
        if not self._answers or "action" not in self._answers[0]:
            self._unanswered = brief(question.get("message"))
            raise Declined("cancel")
        answer = self._answers.popleft()
        if answer["action"] != "accept":
            raise Declined(answer["action"])
        return True if question.get("mode") == "url" else answer.get("content") or {}

    def sample(self) -> Json | None:
        """The next answer, as a client's `on_sample` gives it. An empty one is a refusal."""
        if not self._answers or "sample" not in self._answers[0]:
            self._unanswered = "for sampling"
            return None
        return self._answers.popleft()["sample"] or None

    def check(self) -> None:
        """Raises TransportError if a question had no answer."""
        if self._unanswered:
            raise TransportError(
                f"The server asked {self._unanswered}, and no answer is saved. "
                'Save the call again, or add an answer to its "answers".'
            )


def of_elicitation(value: Any) -> Json:
    """The saved form of what an `on_elicit` returned."""
    if isinstance(value, dict):
        return {"action": "accept", "content": value}
    return {"action": "accept" if value else "decline"}


def of_sample(value: Any) -> Json:
    """The saved form of what an `on_sample` returned."""
    if isinstance(value, str):
        return {"sample": {"content": {"type": "text", "text": value}}}
    return {"sample": value or {}}
