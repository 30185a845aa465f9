"""Compares the TensorFlow rows of `sw.conventions()` with TensorFlow itself.

TensorFlow is too large to be a test dependency, so pytest does not collect this file. Run it in an
environment that has both packages: `PYTHONPATH=tests python tests/conventions/check_tensorflow.py`.
"""

import real_peers
import tensorflow as tf

import stridewise as sw

if __name__ == "__main__":
    for row in sw.conventions():
        if row.peer == "tensorflow":
            real_peers.check(row, trials=60)
            print(f"TensorFlow {tf.__version__}:", *row.operators, *row.methods, "-", row.closeness)
