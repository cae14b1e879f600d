"""What is left of an error's text in an audit line."""

import json
import random
from urllib.parse import quote_plus

import pytest

from ferrule.core.reasons import redacted


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("no such column: password", "no such column: password"),
        ("failed: password=hunter2&user=a", "failed: password=[redacted]&user=a"),
        ("WHERE pwd = 'it''s me' AND", "WHERE pwd = [redacted] AND"),
        ('{"api_key": "a \\" b", "n": 1}', '{"api_key": [redacted], "n": 1}'),
        (r'"{\"token\":\"a b\"}"', r'"{\"token\":[redacted]}"'),
        ("Wrong API key: sk-1. Sorry", "Wrong API key: [redacted] Sorry"),
        ("Authorization: Basic YTpi was sent", "Authorization: [redacted] was sent"),
        ("got Bearer abcdefghij today", "got Bearer [redacted] today"),
        ("eyJhbGciOiJub25lIn0.e30.c2ln is old", "[redacted] is old"),
        ("at mysql://me:hunter2@db/a?k=hunter2 now", "at mysql://db/a?k=[redacted] now"),
        ("登录失败，密码：hunter2", "登录失败，密码：[redacted]"),
    ],
)
def test_what_looks_like_a_secret_is_hidden_and_the_rest_stays(text, shown):
    assert redacted(text) == shown


def test_a_secret_argument_is_hidden_however_it_is_quoted_and_wherever_the_text_is_cut():
    chance = random.Random(1)
    for _ in range(500):
        odd = "".join(chance.choices("a'\"\\\n 密&%/", k=chance.randrange(40)))
        secret = f"hunter2{odd}hunter2"
        arguments = chance.choice(
            [
                {"password": secret},
                {"a": [{"secret": [secret]}]},
                {"a": json.dumps({"pwd": secret})},
            ]
        )
        quoted = chance.choice([str, repr, json.dumps, quote_plus])(secret)
        before, after = ("x " * chance.choice([0, 245, 1995, 3995, 9000]) for _ in range(2))
        shown = redacted(f"start {before}{quoted} {after}end", arguments)
        assert "hunt" not in shown, (secret, shown)
        assert (shown[:5], shown[-3:], len(shown) < 1010) == ("start", "end", True)


def test_the_beginning_of_a_long_secret_is_hidden_too():
    secret = "hunter2" * 30
    assert (
        redacted(f"Bad: {secret[:80]}... Fix it.", {"token": secret}) == "Bad: [redacted] Fix it."
    )


@pytest.mark.parametrize("other", [[0] * 200_000, "[" + " " * 2**20], ids=len)
def test_nothing_is_shown_if_the_arguments_cannot_be_searched(other):
    assert redacted("hunter2", {"a": {"token": "hunter2"}, "b": other}).startswith("[Left out")


def test_text_that_nests_deeply_does_not_let_a_secret_through():
    assert "hunter2" not in redacted("hunter2", {"a": {"token": "hunter2"}, "b": "[" * 50_000})
