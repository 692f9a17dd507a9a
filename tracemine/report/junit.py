"""A run as JUnit XML, one test a case."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tracemine.report import run
from tracemine.report.contents import Contents
from tracemine.text import excerpt, printable


def render(contents: Contents) -> str:
    root = Element("testsuites")
    started = f"{contents.summary.run.started_at:%Y-%m-%dT%H:%M:%S}"
    suite = SubElement(root, "testsuite", name="tracemine", timestamp=started)
    for case, result, trials in contents.cases:
        seconds = sum(trial.seconds or 0 for trial in result.trials)
        test = SubElement(suite, "testcase", classname="tracemine", name=case.id, time=f"{seconds:.3f}")
        if not result.passed and (fault := run.first_fault(result)):
            # A skipped test reads as green, which an error never does, even where the gate excuses it.
            is_skipped = result.set_aside and not result.errors
            tag = "skipped" if is_skipped else "error" if result.set_aside or result.outcome == "error" else "failure"
            detail = SubElement(test, tag, message=excerpt(run.fault_words(fault), 300) + run.remarks(result))
            detail.text = "\n".join(
                f"trial {trial.result.number}: {run.fault_words(trial.result)} {trial.link or ''}".rstrip()
                for trial in trials
                if trial.result.outcome != "pass"
            )
    if contents.summary.gate.doubts:
        test = SubElement(suite, "testcase", classname="tracemine", name="the gate")
        SubElement(test, "error", message=run.gate_words(contents.summary))
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{printable(tostring(root, encoding="unicode"))}\n'
