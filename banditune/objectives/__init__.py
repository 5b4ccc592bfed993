"""What a search optimises. The scheduler knows only the protocol in `protocol.py`."""
