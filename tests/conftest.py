import resource

import pytest

pytest.register_assert_rewrite("divergences", "harness", "known_views", "nan_hunts")

resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Whether this machine lets us read its energy must not change what a test sees.
    monkeypatch.setenv("WAKELINE_SYSFS", str(tmp_path / "sys"))
