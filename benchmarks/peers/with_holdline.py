import json
import sys
from pathlib import Path

import holdline
from holdline.cli import main
from workload import answer, cases


@holdline.tool
def lookup_order(order_id):
    return {"status": "shipped"}


@holdline.check("excludes")
def excludes(case, trace):
    return "cannot help" not in str(trace.output).lower()


def agent(question):
    lookup_order(question.split()[-1])
    return {"outcome": "answer", "answer": answer({"input": question})["output"]}


if __name__ == "__main__":
    expected = {"answer": "shipped", "tools_required": ["lookup_order"], "checks": ["excludes"]}
    suite = "".join(json.dumps({"id": c["id"], "input": c["input"], "expected": expected}) + "\n" for c in cases())
    Path("suite.jsonl").write_text(suite, encoding="utf-8")
    sys.exit(
        main(
            [
                "run",
                "--suite",
                "suite.jsonl",
                "--target",
                "__main__:agent",
                "--repeats",
                "1",
                "--out",
                "run.json",
                "--quiet",
            ]
        )
    )
