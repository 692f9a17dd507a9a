import pytest
import yaml

from tests.support import git, tracemine, write


def test_init_makes_a_project_that_keeps_its_keys_out_of_git(project):
    git("init")
    write(".gitignore", "build")
    tracemine("init")
    assert (project / "golden").is_dir()
    assert git("check-ignore", ".env", "build").split() == [".env", "build"]
    assert "no runs yet" in tracemine("history").out


def test_init_overwrites_nothing(project):
    git("init")
    mine = [write(name, "# mine\n") for name in ("tracemine.toml", ".git/hooks/pre-push")]
    assert "tracemine pre-push" in tracemine("init", "--hook").out
    assert [path.read_text() for path in mine] == ["# mine\n"] * 2


def test_init_adds_a_timer_and_a_ci_job(project):
    assert "git init" in tracemine("init", "--github", code=2).err
    git("init")
    tracemine("init", "--systemd", "--github")
    job = yaml.safe_load((project / ".github/workflows/tracemine.yml").read_text())["jobs"]["cases"]
    assert "tracemine run --quiet" in [step.get("run") for step in job["steps"]]
    assert f"WorkingDirectory={project}\n" in (project / "systemd/tracemine-project.service").read_text()
    assert "OnCalendar" in (project / "systemd/tracemine-project.timer").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[agent\n", "not valid TOML"),
        ("[agent]\ntimeot = 3\n", "agent.timeot: unknown key; did you mean timeout?"),
        ('[agent]\nurl = "localhost:8000"\n', "must start with http://"),
        ("[gate]\nmin_pass_rate = 95\n", "gate.min_pass_rate"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    write("tracemine.toml", settings)
    assert message in tracemine("history", code=2).err
