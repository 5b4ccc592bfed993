"""Saves finished fits under a key made from everything that their scores depend on."""

from banditune.journal.file import Journal
from banditune.journal.hashing import fingerprint

__all__ = ["Journal", "fingerprint"]
