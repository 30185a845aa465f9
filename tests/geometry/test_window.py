import itertools

import pytest
from reference import pool

from stridewise._geometry.window import make_windows


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_every_small_window_against_the_reference(ceil_mode):
    for length, size, stride, dilation, *pad in itertools.product(
        range(1, 8), *[range(1, 4)] * 3, range(3), range(3)
    ):
        taps = pool.window(length, size, stride, dilation, pad, ceil_mode)
        if not taps:
            with pytest.raises(ValueError, match="axis 0"):
                make_windows((length,), (0,), size, stride, dilation, [pad], ceil_mode=ceil_mode)
            continue
        (window,) = make_windows((length,), (0,), size, stride, dilation, [pad], ceil_mode=ceil_mode)
        assert [window.start(o) for o in range(window.outputs)] == [one[0] for one in taps]
        assert list(range(window.interior().start, window.interior().stop)) == [
            o for o, one in enumerate(taps) if one[0] >= 0 and one[-1] < length
        ]
