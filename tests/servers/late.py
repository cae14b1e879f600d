"""Starts the stdio server in its arguments only when the client has given up its first request."""

import contextlib
import itertools
import os
import subprocess
import sys
import threading

held = [sys.stdin.buffer.readline()]
if b"server/discover" in held[0]:
    held.append(sys.stdin.buffer.readline())

server = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, bufsize=0)


def relay():
    with contextlib.suppress(OSError), server.stdin:
        for line in itertools.chain(held, sys.stdin.buffer):
            server.stdin.write(line)


threading.Thread(target=relay, daemon=True).start()
os._exit(server.wait())
