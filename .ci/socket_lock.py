"""Makes threads take turns to send on sockets that do not block. It runs as `sitecustomize`.

Wine 8 refuses such a send while another thread is sending, although the buffer has room.
asyncio ignores that error when a thread wakes the event loop, so the loop goes on sleeping.
"""

import socket
import threading

# A signal handler may send in the middle of another send.
_lock = threading.RLock()
_send = socket.socket.send


def _send_in_turn(self, *arguments):
    if self.getblocking():
        return _send(self, *arguments)
    with _lock:
        return _send(self, *arguments)


socket.socket.send = _send_in_turn
