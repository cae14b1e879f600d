"""Registers targets, mutates their arguments, and shrinks what fails."""

import copy
import itertools
import json
import os
import random
import re
import time
import traceback
from pathlib import Path

import atheris
import msgspec

TARGETS = {}
SECRET = "hunter2"
# What a mutation may put in place of a value, or into a text.
ODD = [None, True, 0, -1, 0.5, 2**53 + 1, 10**400, "", "x" * 300, [], {}]
PIECES = [*"\0\t\n\r \"'\\/*?#@:;,=%[]{}中\x85\u2028\ufeff", "..", "%2e", "%2f", "%25", "/**/"]
_OURS = re.compile(r"/(ferrule|fuzz)/")


def target(*seeds, words=()):
    """A seed is a list of arguments. Mutations keep their number and outermost types.

    `words` are further pieces to put into a text, such as a language's keywords.
    """

    def register(check):
        TARGETS[check.__name__.removeprefix("fuzz_")] = check, seeds, [*PIECES, *words]
        return check

    return register


def raw(text):
    """Any bytes can be reached, since each character stands for its low byte."""
    return bytes(ord(one) % 256 for one in text)


def nodes(value):
    yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from nodes(child)


def mutated(value, spare, pieces, rng):
    """Changing bytes would rarely leave valid JSON, so this changes one place in the tree."""
    if isinstance(value, str):
        if rng.random() < 0.5:
            at = rng.randint(0, len(value))
            return value[:at] + rng.choice(pieces) + value[at + rng.randint(0, 1) :]
        return atheris.Mutate(value.encode(), len(value.encode()) + 16).decode(errors="ignore")
    other = rng.choice(rng.choice([ODD, spare]))
    if not isinstance(value, dict | list):
        return other
    if not value or rng.random() < 0.2:
        if isinstance(value, list):
            return [*value, other]
        names = [name for one in spare if isinstance(one, dict) for name in one]
        return value | {rng.choice([*names, mutated("", spare, pieces, rng)]): other}
    value, key = value.copy(), rng.choice(keys(value))
    value[key] = other if rng.random() < 0.3 else mutated(value[key], spare, pieces, rng)
    if rng.random() < 0.1:
        del value[key]
    return value


def keys(value):
    return list(value) if isinstance(value, dict) else range(len(value))


def smaller(value):
    """Every value of the same type that lacks one piece."""
    if isinstance(value, str):
        for size in (16, 4, 2, 1):
            yield from (value[:at] + value[at + size :] for at in range(len(value)))
    elif isinstance(value, dict | list):
        for key in keys(value):
            del (without := value.copy())[key]
            yield without
            for child in smaller(value[key]):
                (changed := value.copy())[key] = child
                yield changed


def fault(check, given):
    """The type and place of what `check` raises. None if it holds."""
    try:
        check(*copy.deepcopy(given))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [one for one in frames if _OURS.search(one.filename)][-1]
        return f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"


def shrunk(check, given, found):
    """It stops early, since libFuzzer would take a long search for a hang."""
    deadline = time.monotonic() + 5
    while True:
        in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, smaller(given))
        tries = (one for one in in_time if len(one) == len(given))
        if not (better := next((one for one in tries if fault(check, one) == found), None)):
            return given
        given = better


def run(name, seconds, folder):
    """Goes on after a finding, so that one cannot hide the next."""
    check, seeds, pieces = TARGETS[name]
    spare, findings, count = list(nodes(list(seeds))), {}, 0
    deadline = time.monotonic() + seconds

    def mutate(data, most, seed):
        rng = random.Random(seed)
        given = json.loads(data) if data.startswith(b"[") else list(seeds[0])
        at = rng.randrange(len(given))
        given[at] = mutated(given[at], spare, pieces, rng)
        return changed if len(changed := msgspec.json.encode(given)) <= most else data

    def test(data):
        nonlocal count
        count += 1
        found = data.startswith(b"[") and fault(check, given := json.loads(data))
        if found and found not in findings:
            findings[found] = shrunk(check, given, found)
        if time.monotonic() > deadline:
            shown = "<br>".join(f"{one}: `{given!a:.500}`" for one, given in findings.items())
            print(f"| {name} | {count:,} | {shown or 'none'} |", flush=True)
            os._exit(bool(findings))  # libFuzzer never returns.

    os.chdir(folder)
    os.mkdir("corpus")
    for number, seed in enumerate(seeds):
        Path(f"corpus/{number}").write_text(json.dumps(seed))
    os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT), 2)
    caps = ["-timeout=20", "-rss_limit_mb=2048", "-max_len=4096", "-len_control=0"]
    # A crossover would splice the bytes of two inputs.
    atheris.Setup([name, "corpus", "-cross_over=0", *caps], test, custom_mutator=mutate)
    atheris.Fuzz()
