import pytest

from stridewise._jit import Operand, Work, i8, i32, kernel, u8
from stridewise._jit.quads import add_byte_quads
from stridewise._runtime.program import Program


@pytest.mark.parametrize("lanes", [4, 32])
def test_four_products_are_added_to_each_lane(each_target, rng, lanes):
    @kernel
    def quads(tasks, total, a, b):
        total.store(add_byte_quads(total.load(i32, lanes), a.load(u8, 4 * lanes), b.load(i8, 4 * lanes)))

    total = rng.integers(-(2**30), 2**30, lanes, i32)
    a, b = rng.integers(0, 256, 4 * lanes, u8), rng.integers(-128, 128, 4 * lanes, i8)
    a[:4], b[:4] = 255, -128  # nothing saturates
    expected = total + (a.astype(int) * b).reshape(-1, 4).sum(1)
    operands = [Operand.of(slot, array) for slot, array in enumerate((total, a, b))]
    Program([quads(Work(1, 0), *operands)]).run(total, a, b)
    assert total.tolist() == expected.tolist()
