import sys

# Loading httpx's own command line, and rich and click with it, takes twice as long as loading httpx. It is optional.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
