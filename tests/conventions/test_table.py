from pathlib import Path

import pytest
import real_peers
import warp_peers
from hypothesis import settings

import stridewise as sw
from stridewise._conventions import PEERS
from stridewise._jit import target

MODULES = {"pillow": "PIL", "opencv": "cv2", "torch": "torch", "onnx": "onnxruntime", "scipy": "scipy"}
MODULES |= {"skimage": "skimage", "itk": "SimpleITK"}
ROWS = [row for row in sw.conventions() if row.evidence == "tests"]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: "-".join((row.peer, row.operators[0], *row.dtypes)))
def test_each_row_holds_against_the_real_peer(row, request):
    peer = pytest.importorskip(MODULES.get(row.peer, "native"))
    if row.version.endswith("on x86-64") and target().name == "NEON":
        pytest.skip("this row is about another build")
    if row.version.endswith("without IPP"):
        peer.ipp.setUseIPP(False)
        request.addfinalizer(lambda: peer.ipp.setUseIPP(True))
    if "warp" in row.operators:
        return warp_peers.check(row, share=9 if row.peer in ("scipy", "opencv", "torch") else 5)
    real_peers.check(row, trials=settings.default.max_examples // 3)


def test_every_peer_and_every_method_has_a_row():
    assert {row.peer for row in sw.conventions()} == set(PEERS)
    for name, peer in PEERS.items():
        for operator, methods in (
            ("resize", peer.resize and peer.resize.own_methods()),
            ("warp", peer.warp and peer.warp.methods),
        ):
            rows = [row for row in sw.conventions() if row.peer == name and operator in row.operators]
            assert {method for row in rows for method in row.methods} == set(methods or ())


def test_the_manual_shows_the_table():
    assert repr(sw.conventions()) in (Path(__file__).parents[2] / "docs" / "conventions.md").read_text()
