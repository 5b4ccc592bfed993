"""Saves finished fits under a key made from everything that their scores depend on."""

from banditune.journal.hashing import fingerprint
from banditune.journal.resuming import Resumed, resume, still_valid

__all__ = ["Resumed", "fingerprint", "resume", "still_valid"]
