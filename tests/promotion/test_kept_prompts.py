"""The system prompt, tool definitions and model that `promote` keeps."""

from pathlib import Path

import pytest

from tests.support import git, tracemine, write
from tests.support.promoting import personal_in, promote, refused_refund
from tests.support.prompting import ORDER, TOOLS, promoted
from tracemine.cases.prompts import recorded_prompt
from tracemine.traces.definitions import read_definitions

GOLDEN = Path("golden")


def files():
    return sorted(GOLDEN.glob("prompts/*"))


def test_two_customers_share_one_file_and_each_case_keeps_its_own_stand_ins():
    first, second = promoted(), promoted("other", email="li.wei@posteo.net", now="2027-01-03 17:40")

    [path] = files()
    told = recorded_prompt(GOLDEN, first)
    email = first.tools[0].result["customer"]["email"]
    assert told.system.endswith(f"The customer's e-mail address is {email}. It is now 2027-01-02 09:14.")
    assert (told.model, [(tool.name, tool.parameters) for tool in told.tools]) == (
        "claude-sonnet-5",
        [("lookup_order", ORDER), ("create_refund", ORDER)],
    )
    assert recorded_prompt(GOLDEN, second).system.endswith("2027-01-03 17:40.")
    assert email not in path.read_text()
    everything = "".join(file.read_text() for file in GOLDEN.rglob("*.*"))
    assert not personal_in(everything) and "posteo" not in everything
    assert "nothing to report" in tracemine("lint").out


def test_a_customers_values_in_a_definition_get_the_cases_stand_ins_and_the_schema_survives():
    fields = {"order_id": {"type": "string", "enum": ["70315"]}, "email": {"type": "string", "format": "email"}}
    schema = {"type": "object", "properties": fields | {"type": {"description": "Ask Noor Haddad."}}}
    case = promoted(tools=[*TOOLS[:1], {"name": "create_refund", "input_schema": schema}])

    kept = recorded_prompt(GOLDEN, case).tools[1].parameters["properties"]
    assert kept["order_id"] == {"type": "string", "enum": [case.tools[0].args["order_id"]]}
    assert kept["email"] == fields["email"]
    assert not personal_in(files()[0].read_text())


def test_an_examples_keys_and_what_it_has_under_a_keyword_are_redacted_too():
    field = {"type": "object", "examples": [{"type": "li.wei@posteo.net", "bob.stone@gmx.de": "owner"}]}
    case = promoted(tools=[*TOOLS, {"name": "mail", "input_schema": {"properties": {"to": field}}}])

    [example] = recorded_prompt(GOLDEN, case).tools[2].parameters["properties"]["to"]["examples"]
    assert ["@example." in text for pair in example.items() for text in pair] == [False, True, True, False]
    assert "@" not in files()[0].read_text()


def test_a_trace_that_shows_no_prompt_leaves_no_file():
    assert promote(refused_refund(), "--must-call", "create_refund").prompt is None
    assert files() == []


def test_lint_finds_a_leak_a_missing_file_and_a_file_that_no_case_uses():
    promoted()
    [path] = files()
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    assert "nothing to report" in tracemine("lint", "--against", "HEAD").out

    write(path, path.read_text().replace("Never refund.", "Write to dana.okafor@gmail.com."))
    leak = tracemine("lint", code=1).out
    assert f"{path}:" in leak and "real e-mail address" in leak and "okafor" not in leak
    path.rename(path.with_stem("stray"))
    said = tracemine("lint", code=1).out
    assert f"{path} is missing" in said and "no case uses this prompt" in said


def test_forget_names_a_prompt_only_if_no_other_users_case_has_it():
    promoted(userId="u1"), promoted("shares", userId="u2")
    own = promoted("own", userId="u3", system="You remember that this customer has a cat.")

    assert "prompts" not in tracemine("forget", "--user", "u1", "--json").json
    assert tracemine("forget", "--user", "u3", "--json").json["prompts"] == [f"golden/prompts/{own.prompt.id}.prompt"]


GOOGLE = {"type": "OBJECT", "properties": {"order_id": {"type": "STRING", "enum": None}}, "required": ["order_id"]}


@pytest.mark.parametrize(
    "spelt",
    [
        {"type": "function", "function": {"name": "find", "parameters": ORDER}},
        {"type": "function", "name": "find", "parameters": ORDER, "strict": True, "description": None},
        {"name": "find", "input_schema": ORDER},
        {"name": "find", "inputSchema": {"$schema": "draft-07", **ORDER}},
        {"toolSpec": {"name": "find", "inputSchema": {"json": ORDER}}},
        {"functionDeclarations": [{"name": "find", "parameters": GOOGLE}]},
        {"name": "find", "parameters": None, "parameters_json_schema": ORDER},
        {"name": "find", "parameter_definitions": {"order_id": {"type": "str", "required": True}}},
        '{"name": "find", "inputs": {"order_id": {"type": "string"}}}',
    ],
)
def test_each_dialects_definition_reads_the_same(spelt):
    [tool] = read_definitions([{"name": "find"}, spelt, {"type": "web_search"}, None])
    assert (tool.name, tool.parameters) == ("find", ORDER)
