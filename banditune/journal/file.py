"""The journal of one search: a locked, append-only file of JSON lines."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from banditune.journal.arrays import ArrayFile
from banditune.journal.lines import as_step, from_record, to_line, to_record
from banditune.objectives.cv.keeping import kept_by
from banditune.scheduling.pulls import Record
from banditune.support.warning import warn

FORMAT = "banditune-journal"
VERSION = 1
# A written line already outlives the process. Forcing it to the disk, against a power cut, takes
# milliseconds, which quick fits would notice if it were done for each.
SYNC_SECONDS = 1.0


class Journal:
    """One file of records. It is read at once, and can be appended to while it is `opened`.

    Attributes
    ----------
    starts : list of dict
        The lines that began its runs: the seed, the outline, the stamp and banditune's release.
    release : str or None
        A hash of banditune's source when it was last used.
    records, lost : list of Record
        The fits in the order saved: all, and those of which a kept array is damaged or gone.
    """

    def __init__(self, path: Path, *, are_steps: bool = False) -> None:
        self.path = path
        self.starts: list[dict[str, Any]] = []
        self._arrays = ArrayFile(path.with_suffix(".kept"))
        self._damaged: list[int] = []
        self._synced = time.monotonic()
        data = path.read_bytes() if path.exists() else b""
        *lines, tail = data.split(b"\n")
        # A tail that parses lacks only its newline. Any other was torn, and will be cut off.
        self._size, self._missing = len(data) - len(tail), b""
        if _parse(tail):
            self._size, self._missing, lines = len(data), b"\n", [*lines, tail]
        numbered = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
        if numbered:
            self._check_header(_parse(numbered[0][1]))
        else:
            self._missing = to_line({"format": FORMAT, "version": VERSION})
        # Each record, with whether its arrays are whole. One saved again takes its earlier place.
        saved: dict[Any, tuple[Record, bool]] = {}
        for number, line in numbered[1:]:
            content = _parse(line)
            if isinstance(content.get("seed"), int):
                self.starts.append(content)
                continue
            try:
                record = to_record(content, self._arrays)
                record = as_step(record) if are_steps else record
            except AttributeError, KeyError, TypeError, ValueError:
                self._damaged.append(number)
                continue
            pairs = zip(record.outcome.scores, content["scores"], strict=True)
            is_whole = all(len(kept_by(score)) == len(raw.get("kept", ())) for score, raw in pairs)
            saved[record.ticket, record.pull, record.elapsed] = record, is_whole
        self.release = self.starts[-1].get("release") if self.starts else None
        self.records = [record for record, _ in saved.values()]
        self.lost = [record for record, is_whole in saved.values() if not is_whole]

    @contextmanager
    def opened(self, seed: int, start: dict[str, Any]) -> Iterator[int]:
        """Mend the file's end, note the `start` of a run, and yield the seed of the first run."""
        if self._damaged:
            warn(
                f"Skipped {len(self._damaged)} damaged line(s) of the journal {self.path}, the "
                f"first being line {self._damaged[0]}. Their fits are run again if they are needed."
            )
        start = {"seed": self.starts[0]["seed"] if self.starts else int(seed), **start}
        with ExitStack() as stack:
            with _explaining(self.path):
                self._file = stack.enter_context(open(self.path, "a+b", buffering=0))
                self._file.truncate(self._size)
                self._write(self._missing + (b"" if start in self.starts[-1:] else to_line(start)))
                _sync_folder(self.path.parent)
            stack.callback(self._sync)
            yield start["seed"]

    def append(self, record: Record) -> None:
        """Save a record now."""
        with _explaining(self.path):
            self._write(to_line(from_record(record, self._arrays)))
        if time.monotonic() - self._synced >= SYNC_SECONDS:
            self._sync()

    def _sync(self) -> None:
        with _explaining(self.path):
            os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def _check_header(self, header: dict[str, Any]) -> None:
        if header.get("format") != FORMAT:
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


@contextmanager
def claim(
    folder: Path, key: str, migrate: Callable[[Path], None], *, are_steps: bool
) -> Iterator[tuple[list[Journal], Journal]]:
    """Lock a key. If it has no journal, `migrate` may give it one from an earlier release.

    Yield its journals, newest first, and the one that would come next. A key has several if code
    was edited in a way that the key does not show.
    """
    with ExitStack() as stack:
        with _explaining(folder):
            made = [path for path in (folder, *folder.parents) if not path.exists()]
            folder.mkdir(parents=True, exist_ok=True)
            for path in made:
                _sync_folder(path.parent)
            stack.enter_context(FileLock(folder / f"{key}.lock", blocking=False))
            if not any(folder.glob(f"{key}*.jsonl")):
                migrate(folder)
            paths = sorted(folder.glob(f"{key}*.jsonl"), key=lambda path: (len(path.name), path))
            journals = [Journal(path, are_steps=are_steps) for path in reversed(paths)]
            names = (folder / (f"{key}-{n}.jsonl" if n > 1 else f"{key}.jsonl") for n in count(1))
            new = Journal(next(path for path in names if path not in paths))
        yield journals, new


def first_starts(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield each journal in a folder that has a fit, with the line that began its first run."""
    for path in sorted(folder.glob("*.jsonl")):
        with suppress(OSError, ValueError), open(path, "rb") as file:
            header, start, _ = map(_parse, islice(file, 3))
            if header.get("format") == FORMAT:
                yield path, start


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
            f"The journal in {path} is in use: another process or thread is already running "
            "this very search. Wait for it to end, or choose another folder."
        ) from None
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write the journal {path}: {error.strerror or error}. Fits saved so "
            "far are intact. Make sure that journal= names a writable folder with free "
            "space, and run the search again to resume.",
        ) from error


def _parse(line: bytes) -> dict[str, Any]:
    """Return the object on a line, or an empty one if it holds none."""
    with suppress(ValueError):
        if isinstance(content := json.loads(line), dict):
            return content
    return {}
