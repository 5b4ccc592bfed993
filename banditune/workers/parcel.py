"""Hands an object to other processes on this machine, with its large arrays shared.

The file has no name and travels as an open handle, so the system frees it however the processes
end. Workers map it copy-on-write: they can write to an array, and no other process sees that.
"""

import io
import mmap
import os
import pickle
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import joblib
import numpy as np

from banditune.workers import files

# Where the pickle and each of its out-of-band buffers start and stop in the file.
Layout = list[tuple[int, int]]

# A cache line, which satisfies every dtype and every vector instruction.
ALIGNMENT = 64


class _Options(joblib.ParallelBackendBase):
    """Learns the options of ``parallel_config``, which joblib tells only to a back end."""

    supports_sharedmem = True

    def effective_n_jobs(self, n_jobs: int) -> int:
        return 1

    def configure(self, n_jobs: int = 1, parallel: Any = None, **options: Any) -> int:
        self.options = options
        return 1


class Pickler(cloudpickle.Pickler):
    """Offers every array out of band."""

    def reducer_override(self, obj: Any) -> Any:
        # NumPy offers only plain, contiguous arrays out of band, and a frame's are often neither.
        if type(obj) is np.memmap or (type(obj) is np.ndarray and not obj.flags.forc):
            plain = np.asarray(obj)
            return (plain if plain.flags.forc else plain.copy("K")).__reduce_ex__(5)
        return super().reducer_override(obj)


def dump(content: Any, file: Any, **options: Any) -> list[Any]:
    """Pickle a list that ends in `content`, with the modules that it needs named. Share no file."""
    Pickler(file, **options).dump([content])
    return []


class Parcel:
    """An object pickled once into a temporary file. `writers` are the files that it writes to."""

    def __init__(self, content: Any, dump: Callable[..., list[Any]]) -> None:
        probe = _Options()
        with joblib.Parallel(backend=probe):
            options = probe.options
        self._max_nbytes = options["max_nbytes"] if options["mmap_mode"] else None
        folder = options["temp_folder"] or os.environ.get("JOBLIB_TEMP_FOLDER")
        if folder:
            os.makedirs(folder, exist_ok=True)
        self._layout: Layout = []
        self._file = tempfile.TemporaryFile(prefix="banditune-", dir=folder)  # noqa: SIM115
        try:
            stream = io.BytesIO()
            self.writers = dump(content, stream, protocol=5, buffer_callback=self._keep_in_band)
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
        self._layout.append((start, self._file.tell()))

    def send(self, connection: Connection, pid: int) -> None:
        """Pass the parcel to the process that calls `receive` at the other end."""
        connection.send((self._layout, [files.describe(writer) for writer in self.writers]))
        for file in (self._file, *self.writers):
            files.send(connection, file, pid)

    def close(self) -> None:
        self._file.close()


def receive(connection: Connection) -> tuple[list[memoryview], list[Any]]:
    """Map the parcel that was sent, and return its parts and its `writers`."""
    layout, openings = connection.recv()
    with open(files.receive(connection), "rb") as file:
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    writers = [files.reopen(files.receive(connection), *opening) for opening in openings]
    return [whole[start:stop] for start, stop in layout], writers


def unpack(parts: list[memoryview]) -> Any:
    """Return the object in a parcel."""
    return pickle.loads(parts[-1], buffers=parts[:-1])[-1]
