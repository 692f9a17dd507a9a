import shutil

from tests.support import REPOSITORY, query, spawn, tracemine, write
from tests.support.fake_langfuse import FakeLangfuse


def test_the_demo_goes_from_failing_to_passing_and_never_touches_a_real_project(project, monkeypatch):
    write("tracemine-demo/mine.txt", "keep")
    with FakeLangfuse([]) as langfuse:
        for name, value in {**langfuse.env, "AGENT_URL": langfuse.url}.items():
            monkeypatch.setenv(name, value)
        demo = spawn("demo")
        out, err = demo.communicate()
        assert demo.returncode == 0, out + err
        monkeypatch.chdir("tracemine-demo-2")
        tracemine("run")
        assert not langfuse.requests

    assert "FAIL refund-double-charge  deterministic: tool not called: create_refund" in out
    assert "tracemine.case_passes = true" in out
    assert query("SELECT avg(passed) FROM results GROUP BY run_id ORDER BY min(ran_at)") == [(0,), (1,), (1,)]
    assert (project / "tracemine-demo/mine.txt").read_text() == "keep"
    tracemine("lint")


def test_the_demo_refuses_a_folder_that_holds_something():
    write("mine/notes.txt", "keep")
    assert "not empty" in tracemine("demo", "mine", code=2).err


def test_the_repositorys_own_cases_pass_the_fixed_agent_and_fail_the_broken_one(project):
    shutil.copytree(REPOSITORY / "golden", project / "golden")
    settings = (REPOSITORY / "tracemine.toml").read_text()
    write("tracemine.toml", settings)
    tracemine("lint")
    assert tracemine("run", "--json").json["passed"] == 5
    write("tracemine.toml", settings.replace("agent:fixed", "agent:broken"))
    assert tracemine("run", "--json", code=1).json["failed"] == 5
