import os
import sys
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
# Tests run the machine code, whichever comes first. Those of core/first_run set it beside Python.
os.environ["RLTAB_INTERPRET"] = "0"


@pytest.fixture(scope="session", autouse=True)
def _compile_untraced():
    """Pause coverage inside Numba's compiler, which would take 70% longer under it."""
    from numba.core.dispatcher import Dispatcher

    def untraced(dispatcher, signature, compile=Dispatcher.compile):
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            return compile(dispatcher, signature)
        finally:
            sys.settrace(tracer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dispatcher, "compile", untraced)
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public logs, which are not part of the project."""
    folder = os.environ.get("RLTAB_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set RLTAB_TEST_DATA to the folder that holds forms/ and real/")
    return Path(folder)
