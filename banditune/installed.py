"""Tells installed libraries from the user's own code, which may change from run to run."""

import os
import sysconfig

_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")


def is_installed(file: str) -> bool:
    """Whether a source file belongs to Python or to an installed package."""
    return file.startswith(_STANDARD) or any(folder in file for folder in _FOLDERS)
