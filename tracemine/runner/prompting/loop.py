"""The built-in agent: a model, a prompt and a loop. It has no tools, only the case's recordings of them."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json

from tracemine.agents.connection import CallError, Connection, Request
from tracemine.agents.replay_server import ReplayServer
from tracemine.cases.case import Case
from tracemine.config import AgentSettings
from tracemine.errors import InputError
from tracemine.judge.ask import Models, is_claude, total
from tracemine.judge.request import CallFailed, JudgeStopped, Usage, tokens_in
from tracemine.models.conversation import to_chat
from tracemine.runner.prompting.scripts import Script, Scripts
from tracemine.runner.prompting.wire import MAX_TOKENS, Asked, Chat, Completions, Messages, Result, Step, Wire
from tracemine.store.runs import Plan
from tracemine.text import as_text
from tracemine.traces.extraction.answer import FINAL_TOOLS, carried_answer

_EXPECTED_OUTPUT = 400
_WHY_CUT = {"max_tokens": "was cut off at its token limit", "refusal": "was stopped by its provider's filter"}
_WHY_CUT |= {"length": _WHY_CUT["max_tokens"], "content_filter": _WHY_CUT["refusal"]}


class PromptAgent(Connection):
    def __init__(self, models: Models, scripts: Scripts, cases: Sequence[Case]) -> None:
        """Raises InputError for a model that has no key, or no price under --max-cost."""
        super().__init__("the model", 0)
        for model in scripts.models:
            try:
                models.require(model)
            except InputError as error:
                raise InputError(f"{error}\nOr choose another model with --model.") from None
        self._models, self._scripts, self._cases = models, scripts, {case.id: case for case in cases}
        self._bills = {model: f"prompt {at}" if at > 1 else "prompt" for at, model in enumerate(scripts.models, 1)}
        # On loopback, whatever address the real agent needs.
        self.server = ReplayServer(AgentSettings())

    def send(self, request: Request, traceparent: str) -> bytes:
        case = self._cases[request["trial_id"].partition("-")[2].rpartition("-")[0]]
        script, url = self._scripts.by_case[case.id], request["tools_url"]
        wire = _wire(script, case, request["messages"])
        self._post(url, {"acknowledge": True})
        steps: list[Step] = []
        ending: dict[str, Any] = {"output": None}
        try:
            # Past its budget the case has failed, so more calls would only cost money.
            while sum(len(step.calls) for step in steps) <= case.tool_budget:
                steps.append(step := self._step(script.model, wire))
                if step.cut_short:
                    raise CallError(f"its reply {_WHY_CUT.get(step.cut_short, f'stopped with {step.cut_short}')}")
                finals = [call for call in step.calls if _is_final(call, case)]
                results = [self._serve(url, call) for call in step.calls if call not in finals]
                if finals or not results:
                    ending["output"] = carried_answer(finals[0].args) if finals else step.text
                    break
                wire.add(results)
        except CallError as error:
            ending["error"] = str(error)
        used = [step.usage for step in steps]
        facts = {
            "model": steps[-1].model if steps else None,
            "prompt_version": self._scripts.tested.name,
            "usage": {"input_tokens": sum(u.prompt for u in used), "output_tokens": sum(u.output for u in used)},
            "cost": total([self._models.spend.price(script.model, usage) for usage in used]),
        }
        return to_json({**ending, "tool_calls": [], **facts})

    def is_idle(self) -> bool:
        return True

    def close(self) -> None:
        self.server.close()

    def _step(self, model: str, wire: Wire) -> Step:
        models, spend = self._models, self._models.spend
        sent = wire.tokens
        least, expected, most = (spend.price(model, Usage(sent, n)) or 0 for n in (0, _EXPECTED_OUTPUT, MAX_TOKENS))
        try:
            with spend.reserve(expected, most) as left:
                # A model that thinks may write many times what is expected, so it is told what the cap can pay for.
                room = {wire.limit: int(MAX_TOKENS * (left - least) / (most - least))} if least < left < most else {}
                reply = models.patiently(lambda: models.provider(model).send(model, wire.body | room))
                try:
                    step = wire.read(reply)
                except (LookupError, TypeError, ValueError, AttributeError):
                    raise CallError("its reply is not a model's; check the base URL") from None
                spend.add(self._bills[model], model, step.usage)
                if room and step.cut_short in ("max_tokens", "length"):
                    raise spend.stopped("a reply needed more than was left")
                return step
        except CallFailed as error:
            raise CallError(str(error)) from None
        except JudgeStopped as error:
            words = str(error).replace("[judge] in tracemine.toml", "--model")
            if "(HTTP 400" in words:
                # Unlike the judge's requests, these differ by case, so the next one may well be taken.
                raise CallError(words) from None
            models.stop(words)
            raise JudgeStopped(words) from None

    def _serve(self, url: str, call: Asked) -> Result:
        if not isinstance(call.args, dict):
            fault = "the arguments are not a JSON object"
            self._post(url, {"name": call.name, "args": call.args, "failed": fault})
            return Result(call, fault, failed=True)
        served = self._post(url, {"name": call.name, "args": call.args})
        if served.get("run") and "error" in served:
            # Harmless, so no miss, but there is no code here to run.
            return Result(call, "This tool gives no result here. Carry on without it.", failed=False)
        if "error" in served:
            return Result(call, served["error"], failed=True)
        return Result(call, "" if served["result"] is None else as_text(served["result"]), failed=False)

    def _post(self, url: str, message: dict[str, Any]) -> dict[str, Any]:
        return self.server.answer(url, lambda: to_json(message))[1]


def estimate(models: Models, scripts: Scripts, plan: Plan) -> float | None:
    """Return about what the trials would cost if each asked for every recording in turn, with nothing cached."""
    costs = []
    for case, trials in plan:
        script = scripts.by_case[case.id]
        start = _wire(script, case, [*to_chat(case.given), {"role": "user", "content": ""}]).tokens
        results = sum(tokens_in(as_text(recording.result)) for recording in case.tools)
        steps = min(len(case.tools), case.tool_budget) + (case.user.max_turns if case.user else len(case.script))
        each = models.spend.price(script.model, Usage(start + results // 2, _EXPECTED_OUTPUT))
        costs.append(each and each * steps * trials)
    return total(costs)


def _is_final(call: Asked, case: Case) -> bool:
    """Some frameworks have the model give its answer as a call."""
    return call.name in FINAL_TOOLS and call.name not in case.recorded_tools


def _wire(script: Script, case: Case, chat: Chat) -> Wire:
    if script.opening is not None:
        at = len(to_chat(case.history))
        chat = [*chat[:at], {"role": "user", "content": script.opening}, *chat[at + 1 :]]
    return (Messages if is_claude(script.model) else Completions)(script, [*to_chat(script.examples), *chat])
