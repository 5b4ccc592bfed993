"""Open files that a worker shares with its parent.

Both write through one handle, and so at one position. Each empties its buffers before the other's
turn, which keeps the lines in order.
"""

import gc
import io
import os
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def is_writer(obj: Any) -> bool:
    """Whether an object is a plain file, open only for writing, that has no state but a buffer."""
    if type(obj) not in BUFFERED or obj.closed or obj.readable():
        return False
    raw = getattr(getattr(obj, "buffer", obj), "raw", None)
    return type(raw) is io.FileIO and os.path.isfile(str(raw.name))


def open_writers() -> list[Any]:
    """List the buffered files of this process, whoever holds them, if it is writing to any."""
    if all(file.mode == "r" for file in psutil.Process().open_files()):
        return []
    return [obj for obj in gc.get_objects() if type(obj) in BUFFERED]


def flush(streams: Iterable[Any]) -> None:
    """Empty the buffers of those streams that are open."""
    for stream in streams:
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


def unshare_readers() -> None:
    """Give a fork its own position in each file that is open for reading."""
    for file in psutil.Process().open_files():
        if file.mode == "r":
            with open(f"/proc/self/fd/{file.fd}", "rb", buffering=0) as own:
                own.seek(file.position)
                os.dup2(own.fileno(), file.fd, inheritable=False)


def describe(writer: Any) -> tuple[str, dict[str, Any]]:
    """Return a writer's name, and the arguments of `open` for one like it."""
    text = {key: getattr(writer, key) for key in ("encoding", "errors") if hasattr(writer, key)}
    return writer.name, {"mode": writer.mode, **text}


def reopen(descriptor: int, name: str, arguments: dict[str, Any]) -> Any:
    """Return the writer that was described, on a descriptor that was received."""
    return open(name, opener=lambda *_: descriptor, **arguments)


# multiprocessing's `send_handle` will not do. On Windows its handle cannot be read, and on macOS it
# waits for an answer, which a worker that is exiting never gives.
if sys.platform == "win32":
    import msvcrt
    from multiprocessing.reduction import DupHandle

    GENERIC_READ, GENERIC_WRITE = 0x80000000, 0x40000000

    def send(connection: Connection, file: Any, pid: int) -> None:
        access = GENERIC_READ if file.readable() else GENERIC_WRITE
        connection.send(DupHandle(msvcrt.get_osfhandle(file.fileno()), access, pid))

    def receive(connection: Connection) -> int:
        return msvcrt.open_osfhandle(connection.recv().detach(), 0)

else:

    def send(connection: Connection, file: Any, pid: int) -> None:
        with _socket_of(connection) as channel:
            socket.send_fds(channel, [b"f"], [file.fileno()])

    def receive(connection: Connection) -> int:
        with _socket_of(connection) as channel:
            descriptors = socket.recv_fds(channel, 1, 1)[1]
        if not descriptors:
            raise EOFError
        return descriptors[0]

    def _socket_of(connection: Connection) -> socket.socket:
        channel = socket.socket(fileno=os.dup(connection.fileno()))
        # A default timeout for sockets would otherwise leave the connection non-blocking.
        channel.setblocking(True)
        return channel
