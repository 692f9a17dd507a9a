"""What a scan found, in a few lines."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from tracemine.report.listing import short_id
from tracemine.stats.intervals import wilson
from tracemine.text import count, excerpt
from tracemine.workflows.triaging.scan import Instance, Scan

_SHOWN = {"fail": 20, "undecided": 5}
_TIME = "%Y-%m-%d %H:%M UTC"


def scan_lines(found: Scan) -> Iterator[str]:
    failed, passed, undecided = found.with_outcome("fail"), found.with_outcome("pass"), found.with_outcome("undecided")
    yield f"{found.case.id}: {len(found.instances):,} of {count(found.scanned, 'cached trace')} are like its source"
    if not found.instances:
        return
    yield f"Checks applied: {', '.join(found.applied) or 'none, since each needs the judge or a value of this case'}"
    low, high = wilson(len(failed), len(failed) + len(passed))
    rate = f" (failure rate {low:.0%} to {high:.0%}, 95% interval)" if failed or passed else ""
    yield f"{len(failed):,} fail, {len(passed):,} pass, {len(undecided):,} undecided{rate}"
    if failed:
        yield from _course(found, failed)
    for outcome, instances in (("fail", failed), ("undecided", undecided)):
        for one in instances[::-1][: _SHOWN[outcome]]:
            yield f"{outcome.upper()} {short_id(one.id)}  {one.started_at:%Y-%m-%d}  {excerpt(one.reason, 120)}"
        if len(instances) > _SHOWN[outcome]:
            yield f"... and {len(instances) - _SHOWN[outcome]:,} more, which --json lists"


def _course(found: Scan, failed: list[Instance]) -> Iterator[str]:
    first, last = failed[0], failed[-1]
    if users := _users(failed):
        yield f"Affects {count(users, 'user')}"
    release = f" in release {first.release}" if first.release else ""
    yield f"First seen {first.started_at:{_TIME}}{release}, last seen {last.started_at:{_TIME}}"
    if len(releases := _releases(found)) > 1:
        shares = (f"{name} {n['fail']}/{n['fail'] + n['pass']}" for name, n in list(releases.items())[-8:])
        yield f"Failures by release: {', '.join(shares)}"
    since = f"{count(found.passes_since, 'like trace')} passed after the last failure"
    yield f"Stopped: {since}" if found.stopped else f"No sign that it has stopped: {since}"
    if found.fixed_at:
        later = [one.outcome for one in found.instances if one.started_at > found.fixed_at]
        after = f"{later.count('fail')} of {len(later)} like traces failed" if later else "no like trace is cached"
        yield f"The case has passed since {found.fixed_at:{_TIME}}; after that, {after}"


def scan_json(found: Scan) -> dict[str, Any]:
    failed = found.with_outcome("fail")
    return {
        "case_id": found.case.id,
        "checks": found.applied,
        "scanned": found.scanned,
        "failed": len(failed),
        "passed": len(found.with_outcome("pass")),
        "undecided": len(found.with_outcome("undecided")),
        "users": _users(failed),
        "first_seen": failed[0].started_at if failed else None,
        "last_seen": failed[-1].started_at if failed else None,
        "releases": _releases(found),
        "stopped": found.stopped,
        "fixed_at": found.fixed_at,
        "traces": [instance._asdict() for instance in found.instances],
    }


def _users(instances: list[Instance]) -> int:
    return len({instance.user_id for instance in instances if instance.user_id})


def _releases(found: Scan) -> dict[str, Counter[str]]:
    releases: dict[str, Counter[str]] = {}
    for instance in found.instances:
        if instance.release:
            releases.setdefault(instance.release, Counter())[instance.outcome] += 1
    return releases
