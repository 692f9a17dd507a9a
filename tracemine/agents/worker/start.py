"""The script that a worker runs. It loads tracemine by path, so that none of the packages beside it come along."""

import importlib.util
import sys
from pathlib import Path

if __name__ in ("__main__", "__mp_main__"):
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location("tracemine", here.parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules["tracemine"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)

if __name__ == "__main__":
    from tracemine.agents.worker.serving import Server

    Server().serve()
elif __name__ == "__mp_main__":
    from tracemine.agents.worker.loading import stub_in_child

    stub_in_child()
