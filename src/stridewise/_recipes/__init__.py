"""Where pickles of format version 1 look for `Match` and for four functions. Nothing else imports this."""

import sys

import stridewise

for _module in ("identify", "map_tiles", "preprocess", "respace"):
    sys.modules[f"{__name__}.{_module}"] = stridewise
