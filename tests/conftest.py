import resource
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite(*[it.stem for it in Path(__file__).parent.glob("support/*.py")])

resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
# A shell's background job ignores it, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Whether this machine lets us read its energy must not change what a test sees.
    monkeypatch.setenv("WAKELINE_SYSFS", str(tmp_path / "sys"))
