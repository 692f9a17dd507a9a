"""Whether a run tests the code that ships. Only such a run may tell Langfuse which bugs are open."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tracemine.config import Project
from tracemine.git import git

_USUAL = ("main", "master", "trunk")
# CI checks out a bare commit, or a pull request merged into the default branch, so only these say what it is.
_PULL_REQUEST = (
    "GITHUB_HEAD_REF",
    "CI_MERGE_REQUEST_IID",
    "CHANGE_ID",
    "CIRCLE_PULL_REQUEST",
    "BITBUCKET_PR_ID",
    "SYSTEM_PULLREQUEST_PULLREQUESTID",
    "BUILDKITE_PULL_REQUEST",
)
_BRANCH = (
    "GITHUB_REF",
    "CI_COMMIT_BRANCH",
    "BRANCH_NAME",
    "CIRCLE_BRANCH",
    "BITBUCKET_BRANCH",
    "BUILD_SOURCEBRANCH",
    "BUILDKITE_BRANCH",
)


def why_unmerged(project: Project, commit: str | None, dirty: bool) -> str | None:
    """Return what sets this checkout apart from the default branch, or None if nothing does.

    Work done on that branch counts before it is committed or pushed. So does a project outside git.
    """
    if not commit:
        return None
    env = project.sources.environment
    if any(env.get(name, "") not in ("", "false") for name in _PULL_REQUEST):
        return "this is a pull request"
    form = "--format=%(HEAD)%09%(refname)%09%(objectname)%09%(symref)"
    refs = [
        line.split("\t")
        for line in (git(project.root, "for-each-ref", form, "refs/heads", "refs/remotes") or "").splitlines()
    ]
    tips = {(_short(ref), tip) for _, ref, tip, _ in refs}
    in_ci = next((env[name].removeprefix("refs/heads/") for name in _BRANCH if env.get(name)), None)
    branch = next((_short(ref) for mark, ref, _, _ in refs if mark == "*"), in_ci)
    pointers = {ref: _short(target) for _, ref, _, target in refs if target}
    default = (
        project.settings.langfuse.branch
        or _named_by_ci(env)
        or pointers.get("refs/remotes/origin/HEAD")
        or next(iter(pointers.values()), None)
        or next((name for name in _USUAL if name == branch or name in dict(tips)), None)
    )
    if default is None:
        # CI often fetches only the branch that it tests, which then looks like the only one.
        is_alone = not in_ci and len(dict(tips)) == 1
        return None if is_alone else "the default branch is not known; name it as [langfuse] branch in tracemine.toml"
    if branch == default or (not dirty and (default, commit) in tips):
        return None
    return f"this is {f'the branch {branch}' if branch else f'the commit {commit[:7]}'}, and not {default}"


def _short(ref: str) -> str:
    return ref.split("/", 3 if ref.startswith("refs/remotes/") else 2)[-1]


def _named_by_ci(env: Mapping[str, str]) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes())["repository"]["default_branch"])
    return env.get("CI_DEFAULT_BRANCH") or env.get("BUILDKITE_PIPELINE_DEFAULT_BRANCH")
