"""What a trace's user wanted, in a form that the cache keeps, and which other users wanted the same."""

from collections.abc import Iterable, Mapping
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_CLOSE = 0.5


class Match(NamedTuple):
    closeness: float
    """Of its user's words to the source's, from 0 to 1."""
    is_typical: bool
    """It is worded much like the requests that get the source's most telling tool."""


def intent(stems: Iterable[str], tools: Iterable[str]) -> str:
    """Return the stems of what the user said on one line, and then a line for each tool that was called."""
    return "\n".join([" ".join(sorted(stems)), *sorted(set(tools)), ""])


def alike(source: str, traces: Mapping[int, str], close_enough: float) -> dict[int, Match]:
    """Return the traces that may be like the source, with all whose closeness to it reaches `close_enough`.

    One request shows only one way to ask. The traces that are close to it, or that call its most telling tool, show
    the others, and their words are added to the query (Rocchio's relevance feedback).
    """
    intents = [*traces.values(), source]
    bags = [text.partition("\n")[0].split() for text in intents]
    index = {stem: at for at, stem in enumerate(set(chain.from_iterable(bags)))}
    # The tf-idf matrix is kept as its cells that are not zero.
    columns = np.fromiter(map(index.__getitem__, chain.from_iterable(bags)), dtype=np.int64)
    rows = np.repeat(np.arange(len(bags)), list(map(len, bags)))
    cells = np.log(1 + len(bags) / np.bincount(columns))[columns]
    cells /= np.sqrt(np.bincount(rows, cells**2))[rows]

    def against(chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return how like each trace is to the mean of the chosen ones."""
        centre = np.bincount(columns, cells * chosen[rows], len(index)) / chosen.sum()
        return np.bincount(rows, cells * centre[columns], len(bags))[:-1].astype(np.float64)

    closeness = against(np.arange(len(bags)) == len(traces))
    kept = typical = closeness >= _CLOSE
    callers = (np.array([f"\n{tool}\n" in text for text in traces.values()]) for tool in source.split("\n")[1:-1])
    seeds = min((found for found in callers if 2 < found.sum() < len(traces) / 2), key=np.sum, default=kept)
    if 2 < seeds.sum() < len(traces) / 2:
        lean = against(np.append(seeds, False)) - against(np.append(~seeds, False))
        # Wording that the source shares with a trace may be only a greeting, so even a close one must lean its way.
        usual = np.median(lean[seeds])
        kept, typical = lean >= np.where(kept, 0, usual / 3), lean >= 2 * usual / 3
    kept = kept | (closeness >= close_enough)
    matches = map(Match, closeness[kept].tolist(), typical[kept].tolist())
    return dict(zip(compress(traces, kept), matches, strict=True))
