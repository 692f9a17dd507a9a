"""The pre-push hook, under a real `git push` to a bare repository."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import REPOSITORY, git, query, tracemine, write
from tests.support.pushing import http_agent

pytestmark = pytest.mark.slow

CASE = {"id": "a", "input": "Hi", "must_include": "right", "tags": ["smoke"]}


def agent(says, path="app.py"):
    write(path, f"def answer(request):\n    return {{'output': {says!r}}}\n")


def commit():
    git("add", "-A")
    git("commit", "--allow-empty", "-m", "Work")
    return git("rev-parse", "HEAD")


def push(*refs, arrives):
    """Push, check whether the remote changed, and return what was printed."""
    before = git("ls-remote", "origin")
    done = subprocess.run(["git", "push", "origin", *refs], capture_output=True, encoding="utf-8", check=False)
    assert (done.returncode == 0, git("ls-remote", "origin") != before) == (arrives, arrives), done.stderr
    return done.stdout + done.stderr


def files():
    return {path: path.read_bytes() for path in Path().glob("[!.]*") if path.is_file()}, git("status", "--porcelain")


@pytest.fixture(autouse=True)
def repository(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    git("init", "--bare", "../remote")
    git("init", "-b", "main")
    git("remote", "add", "origin", str(project.with_name("remote")))
    write("tracemine.toml", '[agent]\npython = "app:answer"\n')
    write("golden/a.yaml", CASE)
    agent("right")


def test_the_commit_decides_and_the_working_tree_stays_as_it_is():
    tracemine("init", "--hook")
    agent("wrong")
    commit()
    agent("right")
    before = files()
    assert "FAIL a" in push("main", arrives=False)
    assert files() == before

    good = commit()
    agent("wrong")
    git("add", "app.py")
    write("notes.txt", "mine")
    before = files()
    push("main", arrives=True)
    assert (files(), len(git("worktree", "list").splitlines())) == (before, 1)
    assert query("SELECT git_sha, dirty FROM results WHERE passed") == [(good, 0)]


def test_a_file_that_was_never_added_does_not_help():
    tracemine("init", "--hook")
    write("app.py", "from fix import answer\n")
    commit()
    agent("right", "fix.py")

    assert "fix" in push("main", arrives=False)


def test_every_branch_and_tag_is_tested_and_a_deletion_is_not():
    tracemine("init", "--hook")
    commit()
    git("checkout", "-b", "worse")
    agent("wrong")
    commit()
    git("tag", "-am", "One", "v1")
    git("checkout", "main")

    push("main", "worse", arrives=False)
    push("v1", arrives=False)
    git("push", "--no-verify", "origin", "worse")
    git("checkout", "worse")
    git("push", "origin", "worse")
    push(":worse", arrives=True)


def test_no_smoke_case_blocks_nothing_and_an_uncommitted_one_counts():
    tracemine("init", "--hook")
    write("golden/a.yaml", CASE | {"tags": []})
    agent("wrong")
    commit()
    assert "Nothing was tested" in push("main", arrives=True)

    commit()
    write("golden/a.yaml", CASE)
    agent("right")
    assert "FAIL a" in push("main", arrives=False)


def test_a_server_is_believed_only_when_the_working_tree_is_the_commit(monkeypatch):
    tracemine("init", "--hook")
    write("tracemine.toml", "")
    commit()
    with http_agent(monkeypatch) as server:
        server.reply = {"output": "right"}
        agent("fixed")
        assert "app.py here differs" in push("main", arrives=False)
        assert not server.headers
        commit()
        push("main", arrives=True)


@pytest.mark.parametrize("pointer", ["{src}\n", "MAPPING = {{'shop': '{src}/shop'}}\n"], ids=["path", "finder"])
def test_an_editable_install_cannot_lend_the_working_trees_fix(project, pointer):
    write(".gitignore", ".venv\n")
    tracemine("init", "--hook")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    [packages] = Path(".venv").glob("lib/*/site-packages")
    if "MAPPING" in pointer:
        write(packages / "__editable___shop_finder.py", pointer.format(src=project / "src"))
        pointer = "import sys; sys.path.append(str(__import__('pathlib').Path(sys.prefix).resolve()) + '/../src')\n"
    write(packages / "shop.pth", pointer.format(src=project / "src"))
    write("tracemine.toml", '[agent]\ncommand = [".venv/bin/python", "main.py"]\n')
    write("main.py", "import json, shop\nprint(json.dumps(shop.answer({})))\n")
    agent("wrong", "src/shop.py")
    commit()
    agent("right", "src/shop.py")
    assert "editable install" in push("main", arrives=False)

    commit()
    write("notes.txt", "not code")
    push("main", arrives=True)


def test_the_copy_has_the_keys_and_the_submodules(project):
    tracemine("init", "--hook")
    agent("right", "../library/words.py")
    for step in (("init",), ("add", "."), ("commit", "-m", "Start")):
        git("-C", "../library", *step)
    git("-c", "protocol.file.allow=always", "submodule", "add", str(project.with_name("library")), "library")
    write("app.py", "open('.env').close()\nfrom library.words import answer\n")
    write(".env", "SHOP=1\n")
    commit()
    agent("wrong", "library/words.py")

    push("main", arrives=True)
    assert [len(git("-C", top, "worktree", "list").splitlines()) for top in (".", "library")] == [1, 1]


def test_the_line_works_in_another_hook_whose_other_commands_still_get_the_refs(project):
    hook = write(".git/hooks/pre-push", "#!/bin/sh\ncat > ../seen\n")
    hook.chmod(0o755)
    line = next(line for line in tracemine("init", "--hook").out.splitlines() if "pre-push" in line).split(":  ")[1]
    sha = commit()
    git("branch", branch := "$(touch${IFS}x)'")

    write(hook, f"#!/bin/sh\ncat > ../seen\n{line}\n")
    assert "first command" in push(branch, arrives=False)
    write(hook, f"#!/bin/sh\n{line}\ncat > ../seen\n")
    Path("../seen").unlink()
    push(branch, arrives=True)
    assert Path("../seen").read_text() == f"refs/heads/{branch} {sha} refs/heads/{branch} {'0' * 40}\n"
    assert not Path("x").exists()


def test_a_project_in_a_folder_of_a_linked_worktree_is_tested_and_clean(project, monkeypatch):
    Path("my agent's").mkdir()
    for name in ("tracemine.toml", "golden", "app.py"):
        Path(name).rename(f"my agent's/{name}")
    monkeypatch.chdir("my agent's")
    tracemine("init", "--hook")
    commit()
    git("worktree", "add", "-b", "side", str(project.with_name("linked")))
    monkeypatch.chdir(project.with_name("linked") / "my agent's")
    push("side", arrives=True)
    agent("wrong")
    commit()
    agent("right")

    push("side", arrives=False)
    assert query("SELECT passed, dirty FROM results ORDER BY ran_at") == [(1, 0), (0, 0)]


def test_hooks_that_other_repositories_share_are_left_alone(project):
    shared = write("../home/hooks/README", "").parent.resolve()
    git("config", "--global", "core.hooksPath", str(shared))

    said = tracemine("init", "--hook").out

    assert [path.name for path in shared.iterdir()] == ["README"]
    subprocess.run(said.split("instead:")[1].splitlines()[0], shell=True, check=True)
    agent("wrong")
    commit()
    assert "FAIL a" in push("main", arrives=False)


def test_a_checkout_where_husky_was_never_run_is_told_that_no_hook_runs():
    git("config", "core.hooksPath", ".husky/_")
    assert "npx husky" in tracemine("init", "--hook").out
    Path(".husky/_").mkdir()
    assert "npx husky" not in tracemine("init", "--hook").out


@pytest.mark.parametrize(
    ("runner", "script", "ours"),
    [
        (".husky/_/pre-push", 'sh -e .husky/pre-push "$@"', ".husky/pre-push"),
        (".git/hooks/pre-push", '# File generated by pre-commit\n"$0.legacy" "$@"', ".git/hooks/pre-push.legacy"),
    ],
)
def test_a_hook_manager_gets_the_hook_where_it_looks(runner, script, ours):
    write(runner, f"#!/bin/sh\n{script}\n").chmod(0o755)
    git("config", "core.hooksPath", str(Path(runner).parent))

    assert f"wrote {ours}" in tracemine("init", "--hook").out
    agent("wrong")
    commit()
    assert "FAIL a" in push("main", arrives=False)
