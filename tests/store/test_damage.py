"""A damaged database gives a message with the next step, and a bug keeps its traceback."""

import random
import shutil
from pathlib import Path

import pytest

from tests.support import REPOSITORY, query, tracemine, write
from tests.support.traffic import load, score, talk

RELEASED = REPOSITORY / "tests/released/0.1.0"
COMMANDS = [
    ["history"],
    ["report"],
    ["trial", "judged"],
    ["compare", "previous", "latest"],
    ["push", "--dry-run"],
    ["review", "--export"],
    ["run", "--failed", "--dry-run"],
    ["traces"],
    ["show", "one"],
]


@pytest.fixture(autouse=True)
def stored(project):
    shutil.copytree(RELEASED / "golden", "golden")
    (project / ".tracemine").mkdir()
    shutil.copy(RELEASED / "history.db", ".tracemine")
    write("tracemine.toml", "")
    load(talk("one", "Where is my lamp?", "I cannot help."), talk("two", "Hi", "Hello."), score("one", "thumbs", False))
    tracemine("traces")


@pytest.mark.parametrize(
    ("harm", "command"),
    [
        ("UPDATE runs SET options = substr(options, 2)", "history"),
        ("UPDATE runs SET started_at = 'soon'", "history"),
        ("UPDATE trials SET record = replace(record, 'outcome', 'outcnme')", "report"),
        ("UPDATE trials SET reason = CAST(x'c328' AS TEXT)", "report"),
        ("UPDATE case_versions SET body = '{'", "report"),
        ("DELETE FROM questions", "review --export"),
        ("DROP TABLE run_cases", "history"),
        ("PRAGMA user_version = 1", "history"),
    ],
)
def test_damage_is_named_with_the_next_step(harm, command):
    query(harm)

    said = tracemine(*command.split(), code=3).err

    assert "history.db is damaged" in said and "Restore a backup" in said


@pytest.mark.parametrize("name", ["history", "traces"])
def test_flipped_bits_never_give_a_traceback(name):
    whole = {path: path.read_bytes() for path in Path(".tracemine").glob("*.db")}
    path, messages = Path(f".tracemine/{name}.db"), 0
    used = [at for at, byte in enumerate(whole[path]) if byte]
    for seed in range(40):
        chance, data = random.Random(seed), bytearray(whole[path])
        for at in chance.sample(used, chance.choice([1, 3, 10])):
            data[at] ^= 1 << chance.randrange(8)
        for other in Path(".tracemine").glob("*.db-*"):
            other.unlink()
        for other, content in (whole | {path: data}).items():
            other.write_bytes(content)
        for command in COMMANDS if name == "history" else COMMANDS[-2:]:
            messages += f"{name}.db" in tracemine(*command, code=None).err
    assert messages


def test_a_bug_is_not_blamed_on_a_sound_database(monkeypatch):
    write("tracemine.toml", '[agent]\npython = "tracemine.demo.agent:fixed"\ntools = "replay"\n')
    tracemine("run", "golden/track-once.yaml")
    tracemine("label", "bad", "one")
    tracemine("push", "--dry-run")
    monkeypatch.setattr("tracemine.results.history.Counter", None)

    with pytest.raises(TypeError, match="NoneType"):
        tracemine("history")
