import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No deadline: an early example pays for compilation.
settings.register_profile(
    "seeded",
    deadline=None,
    derandomize=True,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public logs, which are not part of the project."""
    folder = os.environ.get("RLTAB_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set RLTAB_TEST_DATA to the folder that holds forms/ and real/")
    return Path(folder)
