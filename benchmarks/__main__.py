"""The timings behind docs/benchmarks.md, or some of them: python -m benchmarks [NAME...]"""

import subprocess
import sys

for name in sys.argv[1:] or ("running", "promotion", "commands", "replies", "first_verdict"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
