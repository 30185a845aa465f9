import pytest
from small_kernels import runnable_targets

from stridewise._jit.targets import using


@pytest.fixture(params=runnable_targets(), ids=lambda target: target.cpu)
def each_target(request):
    with using(request.param):
        yield request.param
