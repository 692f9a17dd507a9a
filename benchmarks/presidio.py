"""Stock Presidio and tracemine on the same texts, one after the other.

python -m benchmarks.presidio PYTHON

PYTHON is the interpreter of an environment with presidio-analyzer, presidio-anonymizer and spaCy's en_core_web_lg.
"""

import json
import os
import subprocess
import sys

from benchmarks import redaction

PRESIDIO = """
import json, sys, time, tldextract
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())  # Its bundled list, so that it stays offline.
from presidio_analyzer import AnalyzerEngine
from presidio_anonymizer import AnonymizerEngine

analyzer, anonymizer, texts = AnalyzerEngine(), AnonymizerEngine(), json.load(sys.stdin)
analyzer.analyze("Warm up, John.", language="en")
start = time.process_time()
results = [anonymizer.anonymize(text, analyzer.analyze(text, language="en")).text for text in texts]
json.dump([time.process_time() - start, results], sys.stdout)
"""


def by_presidio(python, texts):
    """Return KB a second of CPU, and each text's result."""
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [python, "-c", PRESIDIO], input=json.dumps(texts).encode(), stdout=subprocess.PIPE, env=env, check=True
    )
    seconds, results = json.loads(done.stdout)
    return len("".join(texts).encode()) / 1000 / seconds, dict(zip(texts, results, strict=True))


def main(python):
    rows = [row for row in redaction.prose() if row["lang"] == "en"]
    traces = list(redaction.conversations())[::8]
    samples = {
        "Messages": list(dict.fromkeys(m["content"] for messages, _ in traces for m in messages if m["content"])),
        "Sentences": [row["text"] for row in rows],
    }
    for name, texts in samples.items():
        speed, results = by_presidio(python, texts)
        print(f"{name}: Presidio {speed:.0f} KB/s; tracemine {redaction.speed(texts):.0f} KB/s")
    gone, kept = redaction.measure_prose(rows, results.get)
    print(f"Sentences, by Presidio: gone {gone}; kept {kept}")


if __name__ == "__main__":
    main(sys.argv[1])
