import pytest
from cues import start_script


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "fits.log")


@pytest.fixture
def script(tmp_path):
    """Start scripts, and end any that a failing test leaves behind."""
    processes = []

    def start(source):
        processes.append(start_script(tmp_path, source))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


# A script that a test runs. Looking for doctests would import it, and so run it too.
collect_ignore = ["random_kills.py"]
