"""The journal of one search: a locked, append-only file of JSON lines."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from banditune.journal.arrays import ArrayFile
from banditune.journal.keys import Outline
from banditune.journal.lines import from_record, to_line, to_record
from banditune.journal.stamps import Stamp
from banditune.objectives.cv.keeping import kept_by
from banditune.scheduling.pulls import Record
from banditune.support.warning import warn

FORMAT = "banditune-journal"
VERSION = 1
# A written line already outlives the process. Forcing it to the disk, against a power cut, takes
# milliseconds, which quick fits would notice if it were done for each.
SYNC_SECONDS = 1.0


class Journal:
    """One file of records. It is read at once, and written only as a context manager.

    Attributes
    ----------
    records : list of Record
        What the file held, in the order saved.
    stamps : list of Stamp
        The states of the user's code under which it has been used.
    release : str or None
        A hash of banditune's source when it was last used.
    lost : list of Record
        The records of which a kept array is damaged or gone.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._arrays = ArrayFile(path.with_suffix(".kept"))
        self.stamps: list[Stamp] = []
        self.release: str | None = None
        # Each record, with whether its arrays are whole. One saved again takes its earlier place.
        self._saved: dict[Any, tuple[Record, bool]] = {}
        self._seed: int | None = None
        self._damaged: list[int] = []
        self._synced = time.monotonic()
        self._load(path.read_bytes() if path.exists() else b"")
        self.records = [record for record, _ in self._saved.values()]
        self.lost = [record for record, is_whole in self._saved.values() if not is_whole]

    def __enter__(self) -> Self:
        if self._damaged:
            warn(
                f"Skipped {len(self._damaged)} damaged line(s) of the journal {self.path}, the "
                f"first being line {self._damaged[0]}. Their fits are run again if they are needed."
            )
        with ExitStack() as stack, _explaining(self.path):
            self._file = stack.enter_context(open(self.path, "a+b", buffering=0))
            if self._torn_at is not None:
                self._file.truncate(self._torn_at)
            self._write(self._missing)
            _sync_folder(self.path.parent)
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._file, _explaining(self.path):
            os.fsync(self._file.fileno())

    def append(self, record: Record) -> None:
        """Save a record now."""
        with _explaining(self.path):
            self._write(to_line(from_record(record, self._arrays)))

    def begin(self, seed: int, stamp: Stamp | None, release: str, outline: Outline) -> int:
        """Note the start of a run, and return the seed of the first."""
        self._seed = int(seed) if self._seed is None else self._seed
        if release != self.release or (stamp and stamp not in self.stamps):
            content = {"seed": self._seed, "release": release, **outline._asdict()}
            with _explaining(self.path):
                self._write(to_line(content | (stamp._asdict() if stamp else {})))
        return self._seed

    def _load(self, data: bytes) -> None:
        *lines, tail = data.split(b"\n")
        # A tail that parses lacks only its newline. Any other was torn.
        tail_is_whole = _parse(tail) is not None
        self._torn_at = len(data) - len(tail) if tail and not tail_is_whole else None
        self._missing = b"\n" if tail_is_whole else b""
        if tail_is_whole:
            lines.append(tail)
        numbered = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
        if numbered:
            self._check_header(_parse(numbered[0][1]))
        else:
            self._missing = to_line({"format": FORMAT, "version": VERSION})
        for number, line in numbered[1:]:
            try:
                self._read_line(json.loads(line.decode()))
            except (AttributeError, KeyError, TypeError, ValueError):
                self._damaged.append(number)

    def _read_line(self, content: dict[str, Any]) -> None:
        if "seed" in content:
            self._seed, self.release = int(content["seed"]), content.get("release")
            if "settings" in content:
                self.stamps.append(Stamp(content["settings"], content["source"]))
        else:
            record = to_record(content, self._arrays)
            pairs = zip(record.outcome.scores, content["scores"], strict=True)
            is_whole = all(len(kept_by(s)) == len(line.get("kept", ())) for s, line in pairs)
            self._saved[record.ticket, record.pull, record.elapsed] = record, is_whole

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
def claim(folder: Path, keys: list[str]) -> Iterator[tuple[list[Journal], Journal]]:
    """Lock a key, and yield its journals, oldest first, with the one that would come next.

    It is the first of `keys` that has a journal, or else the first. A key has several if code was
    edited in a way that the key does not show.
    """
    with _explaining(folder):
        key = next((key for key in keys if any(folder.glob(f"{key}*.jsonl"))), keys[0])
    first = folder / f"{key}.jsonl"
    with ExitStack() as stack:
        with _explaining(first):
            made = [path for path in first.parents if not path.exists()]
            first.parent.mkdir(parents=True, exist_ok=True)
            for path in made:
                _sync_folder(path.parent)
            stack.enter_context(FileLock(first.with_suffix(".lock"), blocking=False))
            paths = sorted(first.parent.glob(f"{key}*.jsonl"), key=lambda p: (len(p.name), p))
            journals = [Journal(path) for path in paths]
            names = chain([first], (first.with_stem(f"{key}-{n}") for n in count(2)))
            new = Journal(next(path for path in names if path not in paths))
        yield journals, new


def read_outlines(folder: Path) -> Iterator[tuple[Path, Outline | None]]:
    """Yield each journal in a folder that has a fit, with its outline if it began with one."""
    for path in sorted(folder.glob("*.jsonl")):
        with suppress(OSError, ValueError), open(path, "rb") as file:
            header, start, _ = (_parse(line) or {} for line in islice(file, 3))
            if header.get("format") == FORMAT:
                yield path, Outline(start["names"], start["parts"]) if "parts" in start else None


def _sync_folder(folder: Path) -> None:
    """A new file's name survives a power cut only once its folder is on the disk."""
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise RuntimeError(
            f"The journal {path} is in use: another process or thread is already running "
            "this very search. Wait for it to end, or choose another folder."
        ) from None
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write the journal {path}: {error.strerror or error}. Fits saved so "
            "far are intact. Make sure that journal= names a writable folder with free "
            "space, and run the search again to resume.",
        ) from error


def _parse(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(content := json.loads(line), dict):
            return content
    return None
