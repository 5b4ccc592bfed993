"""The journal of one search: a locked, append-only file of JSON lines."""

import json
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from banditune.journal.lines import from_record, to_line, to_record
from banditune.scheduling.records import Record

FORMAT = "banditune-journal"
VERSION = 1
# A written line already outlives the process. Forcing it to the disk, against a power cut, takes
# milliseconds, which quick fits would notice if it were done for each.
SYNC_SECONDS = 1.0


class Journal:
    """The records of the search with a given key. Use it as a context manager.

    Parameters
    ----------
    folder : path
        Made if it is missing. Any number of searches may share it.
    key : str
        The search's `fingerprint`, which names its file.

    Attributes
    ----------
    records : list of Record
        What the file held when it was opened, in the order saved.
    """

    def __init__(self, folder: str | os.PathLike[str], key: str) -> None:
        self.path = Path(folder).expanduser() / f"{key}.jsonl"
        self.records: list[Record] = []
        self._seed: int | None = None
        self._synced = time.monotonic()

    def __enter__(self) -> Self:
        with ExitStack() as stack, self._explaining():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(self.path.with_suffix(".lock"), blocking=False))
            self._file = stack.enter_context(open(self.path, "a+b", buffering=0))
            self._file.seek(0)
            self._load(self._file.readall())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack, self._explaining():
            os.fsync(self._file.fileno())

    def append(self, record: Record) -> None:
        """Save a record now."""
        with self._explaining():
            self._write(to_line(from_record(record)))

    def seed(self, proposed: int) -> int:
        """Return the seed that this search began with, which is `proposed` if it is new."""
        if self._seed is None:
            with self._explaining():
                self._write(to_line({"seed": int(proposed)}))
            self._seed = int(proposed)
        return self._seed

    def _load(self, data: bytes) -> None:
        *lines, tail = data.split(b"\n")
        # A tail that parses lacks only its newline. Any other was torn.
        tail_is_whole = _parse(tail) is not None
        if tail_is_whole:
            lines.append(tail)
        if lines:
            self._check_header(_parse(lines[0]))
        self.records, damaged = [], []
        for number, line in enumerate(lines[1:], start=2):
            try:
                self._read_line(json.loads(line.decode()))
            except (AttributeError, KeyError, TypeError, ValueError):
                damaged.append(number)
        if damaged:
            warnings.warn(
                f"Skipped {len(damaged)} damaged line(s) of the journal {self.path}, the first "
                f"being line {damaged[0]}. Their fits are run again if they are needed.",
                stacklevel=2,
            )
        if tail_is_whole:
            self._write(b"\n")
        elif tail:
            self._file.truncate(len(data) - len(tail))
        if not lines:
            self._write(to_line({"format": FORMAT, "version": VERSION}))

    def _read_line(self, content: dict[str, Any]) -> None:
        if "seed" in content:
            self._seed = int(content["seed"])
        else:
            self.records.append(to_record(content))

    def _check_header(self, header: dict[str, Any] | None) -> None:
        if not header or header.get("format") != FORMAT:
            raise ValueError(
                f"{self.path} does not begin like a banditune journal, and was left as it is. "
                "Move it away, or choose another folder."
            )
        if header.get("version") != VERSION:
            raise ValueError(
                f"The journal {self.path} has format version {header.get('version')!r}, from a "
                f"newer banditune; this one reads version {VERSION}. It was left as it is. "
                "Upgrade banditune, or choose another folder."
            )

    def _write(self, data: bytes) -> None:
        start = self._file.seek(0, os.SEEK_END)
        try:
            # A disk that is filling up takes part of a write, and fails only the next.
            while data:
                data = data[self._file.write(data) :]
        except OSError:
            with suppress(OSError):
                self._file.truncate(start)
            raise
        if time.monotonic() - self._synced >= SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise RuntimeError(
                f"The journal {self.path} is in use: another process or thread is already running "
                "this very search. Wait for it to end, or choose another folder."
            ) from None
        except OSError as error:
            raise OSError(
                error.errno,
                f"Cannot write the journal {self.path}: {error.strerror or error}. Fits saved so "
                "far are intact. Make sure that journal= names a writable folder with free "
                "space, and run the search again to resume.",
            ) from error


def _parse(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(content := json.loads(line), dict):
            return content
    return None
