"""How close each `like=` is to its peer, and how that is known."""

from __future__ import annotations

from typing import Any, NamedTuple

from stridewise._conventions import PEERS

EXACT, WITHIN_ONE, ROUNDING = "bit-exact", "within 1", "within rounding"
TESTS, SCRIPT, SOURCE = "tests", "script", "source"

_FILTERS = "linear cubic lanczos box hamming"
_TF_FILTERS = "linear cubic lanczos lanczos5 mitchell gaussian area"
_POOLS = "max_pool argmax_pool"
_DEPTHS = "space_to_depth depth_to_space"

# For each peer: how it was checked, then rows of operators, methods, dtypes and closeness.
_CLAIMS: dict[str, tuple[Any, ...]] = {
    "pillow": (
        TESTS,
        ("resize", "nearest", "uint8 uint16 int32 float32", EXACT),
        ("resize", _FILTERS, "uint8 uint16", EXACT),
        ("resize", _FILTERS, "float32", ROUNDING),
    ),
    "pillow-12": (SCRIPT, ("resize", f"nearest {_FILTERS}", "uint8", EXACT)),
    "opencv": (
        TESTS,
        ("resize", "nearest nearest-exact", "uint8 float32", EXACT),
        ("resize", "linear linear-exact lanczos area", "uint8", EXACT),
        ("resize", "cubic", "uint8", WITHIN_ONE),
        ("resize", "linear cubic lanczos area", "uint16", WITHIN_ONE),
        ("resize", "linear cubic lanczos area", "float32", ROUNDING),
    ),
    "torch": (
        TESTS,
        ("resize", "nearest nearest-exact", "uint8 float32", EXACT),
        ("resize", "linear cubic lanczos", "uint8", EXACT),
        ("resize", "linear cubic lanczos area", "float32 float64", ROUNDING),
        (f"patches {_POOLS} {_DEPTHS}", "", "float32", EXACT),
        ("avg_pool lrn", "", "float32", ROUNDING),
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
        (f"{_POOLS} {_DEPTHS}", "", "float32", EXACT),
        ("fold avg_pool lrn", "", "float32", ROUNDING),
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
        ("resize", "linear", "uint8", WITHIN_ONE),
        ("resize", "linear", "float32", ROUNDING),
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
    """What each `like=` reproduces, and how closely. The rows print as a table.

    A row has `peer`, `version`, `operators`, `methods`, `dtypes`, `closeness` (`"bit-exact"`, `"within 1"` or
    `"within rounding"`) and `evidence`: `"tests"` if the test suite compares it with the running peer,
    `"script"` if a separate script does, and `"source"` if it rests on the peer's source alone.

    Examples:
        >>> [row.closeness for row in sw.conventions() if row.peer == "opencv" and "cubic" in row.methods]
        ['within 1', 'within 1', 'within rounding']
    """
    return Conventions(
        Convention._make((name, PEERS[name].version, *(tuple(n.split()) for n in names), closeness, evidence))
        for name, (evidence, *rows) in _CLAIMS.items()
        for *names, closeness in rows
    )
