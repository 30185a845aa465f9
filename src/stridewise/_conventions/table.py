"""How close each `like=` is to its peer, and how that is known."""

from __future__ import annotations

from typing import Any, NamedTuple

from stridewise._conventions import PEERS

EXACT, WITHIN_ONE, ROUNDING = "bit-exact", "within 1", "within rounding"
TESTS, SCRIPT, SOURCE = "tests", "script", "source"

_FILTERS = "linear cubic lanczos box hamming"
_TF_FILTERS = "linear cubic lanczos lanczos5 mitchell gaussian area"
_WARPS, _GRADIENTS = "warp remap", "warp_backward remap_backward"
_TIES = "but for points at a tie"
_POOLS = "max_pool argmax_pool"
_DEPTHS = "space_to_depth depth_to_space"

# For each peer: how it was checked, then rows of operators, methods, dtypes and closeness. A row that holds
# only for some builds or calls ends with that condition, which the table shows after the version.
_CLAIMS: dict[str, tuple[Any, ...]] = {
    "pillow": (
        TESTS,
        ("resize", "nearest", "uint8 uint16 int32 float32", EXACT),
        ("resize", _FILTERS, "uint8 uint16", EXACT),
        ("resize", _FILTERS, "float32", ROUNDING),
        ("warp", "nearest", "uint8", EXACT, _TIES),
        ("warp", "linear cubic", "uint8", WITHIN_ONE),
        ("warp", "linear cubic", "float32", ROUNDING),
    ),
    "pillow-12": (SCRIPT, ("resize", f"nearest {_FILTERS}", "uint8", EXACT)),
    "opencv": (
        TESTS,
        ("resize", "nearest nearest-exact", "uint8 float32", EXACT),
        ("resize", "linear-exact lanczos", "uint8", EXACT),
        ("resize", "linear area", "uint8", EXACT, "on x86-64"),
        ("resize", "linear cubic area", "uint8", WITHIN_ONE),
        ("resize", "lanczos area", "uint16", WITHIN_ONE),
        ("resize", "linear cubic", "uint16", WITHIN_ONE, "without IPP"),
        ("resize", "lanczos area", "float32", ROUNDING),
        ("resize", "linear cubic", "float32", ROUNDING, "without IPP"),
        (_WARPS, "nearest", "uint8", EXACT, _TIES),
        (_WARPS, "linear cubic", "uint8", WITHIN_ONE),
        (_WARPS, "linear cubic", "float32", ROUNDING),
    ),
    "torch": (
        TESTS,
        ("resize", "nearest nearest-exact", "uint8 float32", EXACT),
        ("resize", "linear cubic lanczos", "uint8", EXACT),
        ("resize", "linear cubic lanczos area", "float32 float64", ROUNDING),
        (f"patches {_POOLS} {_DEPTHS}", "", "float32", EXACT),
        ("avg_pool lrn", "", "float32", ROUNDING),
        (_WARPS, "nearest", "float32", EXACT, _TIES),
        (f"{_WARPS} {_GRADIENTS}", "linear cubic", "float32", ROUNDING),
    ),
    "tensorflow": (
        SCRIPT,
        ("resize", "nearest", "uint8 float32", EXACT),
        ("resize", _TF_FILTERS, "uint8 float32", ROUNDING),
        (f"patches {_POOLS} {_DEPTHS}", "", "float32", EXACT),
        ("avg_pool lrn", "", "float32", ROUNDING),
    ),
    "onnx": (
        TESTS,
        ("resize", "nearest", "float32", EXACT),
        ("resize", "linear", "uint8", WITHIN_ONE),
        ("resize", "linear cubic", "float32", ROUNDING),
        (_DEPTHS, "", "float32", EXACT),
        (_POOLS, "", "float32", EXACT, "with explicit pads"),
        ("avg_pool", "", "float32", ROUNDING, "with explicit pads"),
        ("fold lrn", "", "float32", ROUNDING),
        ("warp", "nearest", "float32", EXACT, _TIES),
        ("warp", "linear cubic", "float32", ROUNDING),
    ),
    "onednn": (
        TESTS,
        ("resize", "nearest", "float32", EXACT),
        ("resize", "linear", "float32", ROUNDING),
        ("max_pool", "", "float32", EXACT),
        ("lrn", "", "float32", ROUNDING),
    ),
    "xnnpack": (TESTS, ("resize", "linear", "float32", ROUNDING), ("argmax_pool", "", "float32", EXACT)),
    "scipy": (
        TESTS,
        ("resize", "nearest", "uint8 float32", EXACT),
        ("resize", "linear spline", "uint8", WITHIN_ONE),
        ("resize", "linear spline", "float32 float64", ROUNDING),
        (_WARPS, "nearest", "float32", EXACT),
        (_WARPS, "linear spline", "uint8", WITHIN_ONE),
        (_WARPS, "linear spline", "float32", ROUNDING),
    ),
    "skimage": (
        TESTS,
        ("resize", "nearest", "uint8", EXACT),
        ("resize", "nearest", "float32", ROUNDING),
        ("resize", "linear spline", "uint8 float32 float64", ROUNDING),
        ("resize", "label", "uint8", EXACT, "as the best of resized masks"),
        ("warp", "nearest", "float32", EXACT, _TIES),
        ("warp", "linear cubic", "float32", ROUNDING, "with clip=False"),
    ),
    "itk": (
        TESTS,
        ("warp", "nearest", "uint8", EXACT, _TIES),
        ("warp", "linear spline", "uint8", WITHIN_ONE),
        ("warp", "linear spline", "float32", ROUNDING),
    ),
    "eigen": (TESTS, ("patches", "", "float32", EXACT)),
    "miopen": (SOURCE, ("lrn", "", "float16 float32", ROUNDING)),
}


class Convention(NamedTuple):
    """A row of `conventions`."""

    peer: str
    version: str
    operators: tuple[str, ...]
    methods: tuple[str, ...]
    dtypes: tuple[str, ...]
    closeness: str
    evidence: str


class Conventions(tuple[Convention, ...]):
    """Rows that print as a Markdown table."""

    def __repr__(self) -> str:
        lines = [Convention._fields, ["---"] * len(Convention._fields)]
        lines += [[cell if isinstance(cell, str) else ", ".join(cell) for cell in row] for row in self]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def conventions() -> Conventions:
    """Return a table of what each `like=` reproduces, and how closely.

    Each row has the fields `peer`, `version`, `operators`, `methods`, `dtypes`, `closeness` and `evidence`.
    If a row holds only for some builds or calls, `version` says which, as in `"5.1 without IPP"`.

    `closeness` is `"bit-exact"`, `"within 1"` or `"within rounding"`. `evidence` is `"tests"` if the test
    suite runs the other library, `"script"` if a separate script does, and `"source"` if we have only read
    its source code.

    Examples:
        >>> [(row.version, row.closeness) for row in sw.conventions() if row.peer == "eigen"]
        [('3.4', 'bit-exact')]
    """
    return Conventions(
        Convention(
            name,
            " ".join([PEERS[name].version, *condition]),
            tuple(operators.split()),
            tuple(methods.split()),
            tuple(dtypes.split()),
            closeness,
            evidence,
        )
        for name, (evidence, *rows) in _CLAIMS.items()
        for operators, methods, dtypes, closeness, *condition in rows
    )
