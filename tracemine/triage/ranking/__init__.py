"""How suspect a trace is, why, and which others are like it."""

import os
import sys

# The matrices are small, and numpy's idle threads would spin for a third of the CPU time.
if "numpy" not in sys.modules:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
