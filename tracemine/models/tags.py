"""When two tags are the same tag."""

from collections.abc import Iterable

HOLDOUT = "holdout"


def tag_key(tag: str) -> str:
    return tag.strip().casefold()


def has_tag(tags: Iterable[str], *wanted: str) -> bool:
    """Tell whether any of the wanted tags is among these, in any letter case."""
    return not set(map(tag_key, wanted)).isdisjoint(map(tag_key, tags))
