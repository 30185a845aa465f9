import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it on import
os.environ["STRIDEWISE_TUNE"] = (
    "0"  # so that no test depends on a clock, or on what an earlier run has measured
)

# A compile can take longer than any deadline, and `make test` must give the same answer every time.
quiet = dict(deadline=None, database=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", max_examples=30, derandomize=True, **quiet)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Without Debian's Eigen, XNNPACK and oneDNN, the tests against them are skipped, except in CI."""
    try:
        return (yield)
    except RuntimeError as error:
        if type(error).__name__ == "BuildError" and not os.environ.get("CI"):
            pytest.skip(str(error).splitlines()[0])
        raise
