"""Hands an object to other processes on this machine, sharing its large arrays and open files.

The pickle's file has no name and travels as an open handle, so the system frees it however the
processes end. Workers map it copy-on-write: what one writes to an array, no other process sees.
"""

import io
import mmap
import os
import pickle
import socket
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import joblib
import numpy as np
from joblib.disk import memstr_to_bytes

# A cache line, which satisfies every dtype and every vector instruction.
ALIGNMENT = 64
BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)

# In a worker: undoes after each search what loading its parcel has changed.
cleanup = ExitStack()
# In a worker: the caller's files that the job writes to. Both processes share one handle, and so
# one position. Each flushes before the other's turn, which keeps the lines in order.
received_writers: list[Any] = []


class ArrayPickler(cloudpickle.Pickler):
    """Offers every array out of band. A subclass lists in `writers` the files to send along."""

    def __init__(self, file: Any, buffer_callback: Callable[[pickle.PickleBuffer], bool]) -> None:
        super().__init__(file, protocol=5, buffer_callback=buffer_callback)
        self.writers: list[Any] = []

    def reducer_override(self, obj: Any) -> Any:
        # NumPy offers only plain, contiguous arrays out of band, and a frame's are often neither.
        if type(obj) is np.memmap or (type(obj) is np.ndarray and not obj.flags.forc):
            plain = np.asarray(obj)
            return (plain if plain.flags.forc else plain.copy("K")).__reduce_ex__(5)
        return super().reducer_override(obj)


class Parcel:
    """An object pickled once into a temporary file. `writers` are the files that it writes to."""

    def __init__(self, content: Any, kind: type[ArrayPickler]) -> None:
        with joblib.parallel_config() as config:
            options = {key: getattr(value, "default_value", value) for key, value in config.items()}
        size = options["max_nbytes"] if options["mmap_mode"] else None
        self._max_nbytes = memstr_to_bytes(size) if isinstance(size, str) else size
        if folder := options["temp_folder"] or os.environ.get("JOBLIB_TEMP_FOLDER"):
            os.makedirs(folder, exist_ok=True)
        # Where each out-of-band buffer lies in the file, and last the pickle itself.
        self._layout: list[slice] = []
        self._file = tempfile.TemporaryFile(prefix="banditune-", dir=folder)  # noqa: SIM115
        pickler = kind(stream := io.BytesIO(), self._keep_in_band)
        try:
            pickler.dump(content)
            self._write(stream.getbuffer())
        except OSError as error:
            self._file.raw.close()
            raise OSError(
                error.errno,
                f"Cannot write the data for the workers to {folder or tempfile.gettempdir()}: "
                f"{error.strerror}. Choose another folder with JOBLIB_TEMP_FOLDER.",
            ) from error
        except (pickle.PicklingError, TypeError) as error:
            self._file.close()
            raise pickle.PicklingError(
                f"The search cannot be sent to a worker process: {error}. With several jobs, "
                "estimators, scorers and data must be picklable. Otherwise use "
                "joblib.parallel_config(backend='threading')."
            ) from error
        self.writers = pickler.writers

    def _keep_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        if self._max_nbytes is None or buffer.raw().nbytes <= self._max_nbytes:
            return True
        self._write(buffer.raw())
        return False

    def _write(self, data: memoryview) -> None:
        self._file.write(bytes(-self._file.tell() % ALIGNMENT))
        start = self._file.tell()
        self._file.write(data)
        self._file.flush()
        self._layout.append(slice(start, self._file.tell()))

    def send(self, connection: Connection, pid: int) -> None:
        """Pass the parcel to the process that calls `receive` at the other end."""
        keys = "mode", "encoding", "errors"
        openings = [(w.name, {key: getattr(w, key, None) for key in keys}) for w in self.writers]
        connection.send((self._layout, openings))
        for file in (self._file, *self.writers):
            _send_handle(connection, file, pid)

    def close(self) -> None:
        self._file.close()


def receive(connection: Connection) -> Callable[[], Any]:
    """Take the parcel that was sent, and return a function that unpickles its content."""
    layout, openings = connection.recv()
    with open(_receive_handle(connection), "rb") as file:
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    cleanup.callback(received_writers.clear)
    for name, arguments in openings:
        writer = open(name, opener=lambda *_: _receive_handle(connection), **arguments)  # noqa: SIM115
        received_writers.append(cleanup.enter_context(writer))
    *buffers, pickled = (whole[part] for part in layout)
    return lambda: pickle.loads(pickled, buffers=buffers)


def flush(streams: Iterable[Any]) -> None:
    """Empty the buffers of those streams that are open."""
    for stream in streams:
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


# multiprocessing's `send_handle` will not do. On Windows its handle cannot be read, and on macOS it
# waits for an answer, which a worker that is exiting never gives.
if sys.platform == "win32":
    import msvcrt
    from multiprocessing.reduction import DupHandle

    GENERIC_READ, GENERIC_WRITE = 0x80000000, 0x40000000

    def _send_handle(connection: Connection, file: Any, pid: int) -> None:
        access = GENERIC_READ if file.readable() else GENERIC_WRITE
        connection.send(DupHandle(msvcrt.get_osfhandle(file.fileno()), access, pid))

    def _receive_handle(connection: Connection) -> int:
        return msvcrt.open_osfhandle(connection.recv().detach(), 0)

else:

    def _send_handle(connection: Connection, file: Any, pid: int) -> None:
        with _socket_of(connection) as channel:
            socket.send_fds(channel, [b"f"], [file.fileno()])

    def _receive_handle(connection: Connection) -> int:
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
