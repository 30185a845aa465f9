"""Compares a peer's rows of `sw.conventions()` with a peer that the test environment lacks.

TensorFlow is too large to be a test dependency, and Pillow 12 cannot stand beside Pillow 13. In an
environment with stridewise and that peer:

    PYTHONPATH=tests python tests/conventions/check_peer.py tensorflow    # or pillow-12
"""

import sys

import real_peers

import stridewise as sw

if __name__ == "__main__":
    rows = [row for row in sw.conventions() if [row.peer] == sys.argv[1:]]
    if not rows:
        sys.exit(__doc__)
    for row in rows:
        real_peers.check(row, trials=60)
        print(row.peer, *row.operators, *row.methods, "-", row.closeness)
