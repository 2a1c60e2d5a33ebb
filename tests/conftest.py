import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.faults.checks")

os.environ["QT_QPA_PLATFORM"] = "offscreen"
# The layer that many users have, and under which numba's own parallel loops abort.
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"
# Spinning threads would starve the other test processes.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
_home = tempfile.TemporaryDirectory(prefix="orange-settings-")
os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_DATA_HOME"] = _home.name

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config: pytest.Config) -> None:
    """Compile once, before the workers start."""
    if not hasattr(config, "workerinput"):
        from orangecontrib.forests.engine.compiling import wait_until_compiled
        from orangecontrib.forests.engine.warmup import ENGINE
        from orangecontrib.forests.geo.warmup import MEASURING

        wait_until_compiled([*ENGINE, *MEASURING])
