"""A comparison in words."""

from collections.abc import Iterator

from tracemine.report.run import Line, seconds
from tracemine.text import count, dollars, excerpt
from tracemine.workflows.results.compare import Comparison

_APART = {
    "added": "new",
    "removed": "no longer run",
    "changed": "edited in between",
    "judge_changed": "graded by different judges",
}


def conclusion(comparison: Comparison) -> str:
    difference, (low, high), p_value = comparison.paired
    return (
        f"{comparison.verdict}: {difference * 100:+.1f} points (95% interval {low * 100:+.1f} to {high * 100:+.1f}), "
        f"p {'< 0.001' if p_value < 0.001 else f'= {p_value:.3f}'}; {len(comparison.regressed)} regressed, "
        f"{len(comparison.fixed)} fixed, of {count(len(comparison.pairs), 'paired case')}"
        + (f", {len(comparison.errored)} with errors" if comparison.errored else "")
    )


def flips(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    """Yield the direction, the id and the counts of each case that flipped."""
    for direction, cases in (("regressed", comparison.regressed), ("fixed", comparison.fixed)):
        for case in cases:
            a, b = comparison.pairs[case]
            errors = f" ({count(a.errors + b.errors, 'error')})" if a.errors or b.errors else ""
            yield direction, case, f"{a.tally} → {b.tally}{errors}"


def unpaired(comparison: Comparison) -> list[tuple[str, str]]:
    """Return each reason why cases were left out of the pairing, with those cases."""
    return [(_APART[why], excerpt(", ".join(ids), 300)) for why, ids in comparison.apart.items() if ids]


def comparison_lines(comparison: Comparison) -> Iterator[Line]:
    yield f"A {comparison.a}\nB {comparison.b}\n", None
    for name, values in comparison.measures.items():
        yield f"{name.replace('_', ' '):<17} {' → '.join(_measure(name, value) for value in values)}", None
    if comparison.changed_tools:
        yield f"{'changed tools':<17} {excerpt(', '.join(comparison.changed_tools), 1000)}", None
    for why, ids in unpaired(comparison):
        yield f"not paired, {why}: {ids}", "yellow"
    for direction, case, counts in flips(comparison):
        yield f"{direction.upper()} {excerpt(case, 200)}  {counts}", "red" if direction == "regressed" else "green"
        if parting := comparison.partings.get(case):
            for side, step in (("A", parting.a), ("B", parting.b)):
                yield f"  step {parting.step}: {side} {excerpt(step, 100)}", None
    yield f"\n{conclusion(comparison)}", {"better": "green", "worse": "red"}.get(comparison.verdict)


def _measure(name: str, value: float | None) -> str:
    if name.startswith("cost"):
        return dollars(value)
    if name.startswith("latency") or value is None:
        return seconds(value)
    return f"{value:.1f} a trial" if name == "tool_calls" else f"{value:.1%}"
