import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# A compile can take longer than any deadline, and `make test` must give the same answer every time.
quiet = dict(deadline=None, database=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", max_examples=30, derandomize=True, **quiet)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
