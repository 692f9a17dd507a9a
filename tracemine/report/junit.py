"""A run as JUnit XML, one test a case."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tracemine.report import run
from tracemine.report.contents import Contents
from tracemine.stats.gate import blockers
from tracemine.text import excerpt, printable


def render(contents: Contents) -> str:
    root = Element("testsuites")
    started = f"{contents.summary.run.started_at:%Y-%m-%dT%H:%M:%S}"
    suite = SubElement(root, "testsuite", name="tracemine", timestamp=started, tests=str(len(contents.cases)))
    named = set(contents.summary.run.options.get("named", ()))
    for case, result, trials in contents.cases:
        seconds = sum(trial.seconds or 0 for trial in result.trials)
        test = SubElement(suite, "testcase", classname="tracemine", name=case.id, time=f"{seconds:.3f}")
        # A case's threshold excuses neither an error nor a forbidden call, here as at the gate.
        if (not result.passed or result.errors or blockers(result)) and (fault := run.first_fault(result)):
            is_set_aside = case.known_failing and case.id not in named
            tag = "skipped" if is_set_aside else "failure" if fault.outcome == "fail" else "error"
            detail = SubElement(test, tag, message=excerpt(run.fault_words(fault), 300) + run.remarks(result))
            detail.text = "\n".join(
                f"trial {trial.result.number}: {run.fault_words(trial.result)} {trial.link or ''}".rstrip()
                for trial in trials
                if trial.result.outcome != "pass"
            )
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{printable(tostring(root, encoding="unicode"))}\n'
