"""A file that is being written, truncated and rotated."""

import codecs
import contextlib
import json
import os
import random

import pytest

from ferrule.core.errors import SetupError
from ferrule.inspector.timeline.file import check_file
from ferrule.inspector.timeline.line_reader import LineReader

from support.traces import append, lines, reply, request

needs_rename = pytest.mark.skipif(os.name == "nt", reason="Windows cannot rename an open file")


@pytest.fixture
def path(tmp_path):
    file = tmp_path / "trace.jsonl"
    file.touch()
    return file


@pytest.fixture
def reader(path):
    with contextlib.closing(LineReader(path, longest_line=100, chunk_bytes=16)) as opened:
        yield opened


def drain(reader):
    found = []
    while (more := reader.read()) is not None:
        found += more
    return found


def test_a_half_written_line_waits_for_its_end(path, reader):
    append(path, b'{"a": 1}\n{"b": {"c": 2}')
    assert drain(reader) == [b'{"a": 1}']
    append(path, b"}\n")
    assert drain(reader) == [b'{"b": {"c": 2}}']


def test_a_whole_last_line_needs_no_line_break_and_comes_once(path, reader):
    append(path, codecs.BOM_UTF8 + b'{"a": 1}')
    assert drain(reader) == [codecs.BOM_UTF8 + b'{"a": 1}']
    append(path, b'\r\n{"b": 2}\r\n')
    assert drain(reader) == [b'{"b": 2}\r']


def test_a_line_past_the_limit_is_reported_once_and_skipped(path, reader):
    append(path, b"x" * 1000)
    assert drain(reader) == [None]
    append(path, b"x" * 1000 + b"\nnext\n")
    assert drain(reader) == [b"next"]


@pytest.mark.parametrize("content", [b"new\n", b"new one\n", b"a new and longer one\n"])
def test_a_file_that_is_written_again_is_read_from_its_start(path, reader, content):
    append(path, b"old\nhalf")
    assert drain(reader) == [b"old"]
    path.write_bytes(content)
    assert (drain(reader), reader.event) == ([b"half", content.strip()], "truncated")


@needs_rename
def test_the_end_of_a_rotated_file_comes_before_the_new_file(path, reader):
    rotated = path.rename(path.with_suffix(".1"))
    append(rotated, b"late\n")
    assert (drain(reader), reader.event) == ([b"late"], "")
    append(rotated, b"later\n")
    append(path, b"new\n")
    assert (drain(reader), reader.event) == ([b"later", b"new"], "rotated")


@needs_rename
@pytest.mark.parametrize("seed", range(30))
def test_each_line_comes_once_however_it_is_written(path, seed):
    chance = random.Random(seed)
    expected, found = [], []
    with contextlib.closing(LineReader(path, 300, chance.choice([1, 7, 64, 4096]))) as reader:
        for number in range(40):
            text = "".join(chance.choices('ab}{"\\\n订单', k=chance.choice([0, 5, 30, 400])))
            line = json.dumps({"n": number, "in": {"text": text}}, ensure_ascii=False).encode()
            expected.append(line if len(line) < 300 else None)
            data = line + chance.choice([b"\n", b"\r\n", b"\n\n"])
            while data:
                size = chance.randint(1, len(data))
                append(path, data[:size])
                data = data[size:]
                found += chance.choice([drain, lambda one: one.read() or [], lambda _: []])(reader)
            if chance.random() < 0.1:
                path.replace(path.with_suffix(f".{number}"))
                path.touch()
                found += drain(reader)
            elif chance.random() < 0.1:
                found += drain(reader)
                path.write_bytes(b"")
        found += drain(reader)
    assert [line and line.strip() for line in found] == expected


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"ti',
        b'{"time": "2026-03-01T09:00:00.000+00:00", "from": "client", "text": "' + b"x" * 500_000,
        codecs.BOM_UTF8 + lines(request(1)).replace(b"\n", b"\r\n"),
        b"Starting the server\n" + lines(reply(1)),
    ],
    ids=["empty", "begun", "long", "windows", "with stderr"],
)
def test_a_trace_is_accepted(path, content):
    path.write_bytes(content)
    assert check_file(path) is None


def test_lines_that_end_with_cr_alone_are_refused_with_the_fix(path):
    path.write_bytes(lines(request(1), reply(1)).replace(b"\n", b"\r"))
    with pytest.raises(SetupError, match="Save it with LF or CRLF"):
        check_file(path)


@pytest.mark.parametrize(
    "content", [b'{"prompt": "hi"}\n', b"\x89PNG\r\n", lines(reply(1)).decode().encode("utf-16")]
)
def test_another_file_is_refused_with_the_fix(path, content):
    path.write_bytes(content)
    with pytest.raises(SetupError, match=r"not a trace or an audit log.*UTF-8.*ferrule trace"):
        check_file(path)
