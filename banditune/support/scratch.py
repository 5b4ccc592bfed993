"""Temporary folders of a fit, which must not outlive a worker that is killed."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir


def scratch_folder() -> TemporaryDirectory[str]:
    """Return a temporary folder that is named after this process."""
    return TemporaryDirectory(prefix=_prefix(os.getpid()))


def remove_scratch(pid: int) -> None:
    """Remove the folders that a process has left behind."""
    for folder in Path(gettempdir()).glob(f"{_prefix(pid)}*"):
        shutil.rmtree(folder, ignore_errors=True)


def _prefix(pid: int) -> str:
    return f"banditune-fit-{pid}-"
