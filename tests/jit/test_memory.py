import numpy as np
import pytest
from arrays import FORMS, against_unmapped_page, assert_same_bits, laid_out, random_array
from small_kernels import run_kernel

from stridewise import _jit as jit
from stridewise._jit.targets import using


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4", "?"])
def test_spans_visit_each_element_once(each_target, dtype):
    dtype = np.dtype(dtype)

    def add(tasks, x, y, length, x_step, y_step):
        for span in jit.spans(length, each_target.lanes(jit.f32)):
            total = span.load(x, dtype, x_step).to(jit.f32) + span.load(y, np.dtype(">f4"), y_step)
            span.store(y, total, np.dtype(">f4"), y_step)

    for length in (1, 3, 4, 15, 16, 17, 37):
        for form in FORMS:
            x, y = laid_out(random_array(length, dtype), form), laid_out(np.ones(length, ">f4"), form)
            run_kernel(add, x, y, length, *(jit.known_if(a.strides[0], a.itemsize) for a in (x, y)))
            assert (y == x.astype("f4") + 1).all(), (length, form)


@pytest.mark.parametrize("length", [8, 9, 31, jit.Const(19)])
def test_cover_stays_inside(length):
    def negate(tasks, x, y, length):
        for at in jit.cover(length, 8):
            (y + at * 4).store(-(x + at * 4).load(jit.f32, 8))

    x = laid_out(random_array(getattr(length, "value", length)), "page end")
    y = against_unmapped_page(x.shape, x.dtype)
    run_kernel(negate, x, y, length)
    assert_same_bits(y, -x)


def test_streams_gathers_and_scratch(each_target):
    def reverse(tasks, x, y, scratch):
        scratch.store(x.gather(jit.i32, (15 - jit.iota(16)) * 4))
        x.prefetch()
        (y + y.gap_to(64)).stream(scratch.load(jit.i32, 16))

    y = np.zeros(32, "i4")
    run_kernel(reverse, np.arange(16, dtype="i4"), y, jit.Scratch(64))
    assert y[-y.ctypes.data % 64 // 4 :][:16].tolist() == list(range(16))[::-1]


ACCESSES = {
    "load": lambda p: p.load(jit.f32, 4),
    "store": lambda p: p.store(jit.constant(1, jit.f32, 4)),
    "partial load": lambda p: p.load(jit.f32, 16, count=jit.as_value(4)),
    "partial store": lambda p: p.store(jit.constant(1, jit.f32, 16), count=jit.as_value(4)),
    "strided load": lambda p: p.load(jit.f32, 2, step=12),
}


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize("memory", ["array", "scratch"])
def test_checked_mode_stops_a_stray_access(access, memory):
    def touch(tasks, x, offset):
        ACCESSES[access](x + offset)

    x = against_unmapped_page(8, "f4") if memory == "array" else jit.Scratch(32)
    with using(jit.target()._replace(checked=True)):
        for offset in (0, 16):
            run_kernel(touch, x, offset)
        for offset in (-1, 17):
            with pytest.raises(RuntimeError, match="outside its arrays"):
                run_kernel(touch, x, offset)
