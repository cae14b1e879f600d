"""Ferrule: a toolkit for the Model Context Protocol.

These names are the public API. Every module below this one is private.
"""

from ferrule.app.server import Server
from ferrule.core.call import Call, Caller, Finished, Handler, NeedsInput, Outcome
from ferrule.core.errors import Declined, ToolError
from ferrule.core.limits import Limits
from ferrule.server.content import Audio, Image, Message, Resource, ResourceLink, ToolResult
from ferrule.server.context import Context
from ferrule.wire.errors import ProtocolError

__all__ = [
    "Audio",
    "Call",
    "Caller",
    "Context",
    "Declined",
    "Finished",
    "Handler",
    "Image",
    "Limits",
    "Message",
    "NeedsInput",
    "Outcome",
    "ProtocolError",
    "Resource",
    "ResourceLink",
    "Server",
    "ToolError",
    "ToolResult",
]
