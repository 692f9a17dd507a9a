import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver
from workload import CHECKS, answer, cases


@solver
def agent():
    async def solve(state, generate):
        state.metadata["reply"] = answer({"input": state.input_text})
        return state

    return solve


@scorer(metrics=[accuracy()])
def checks():
    async def score(state, target):
        return Score(value=all(check(state.metadata["reply"]) for check in CHECKS.values()))

    return score


task = inspect_ai.Task([Sample(case["input"], id=case["id"]) for case in cases()], solver=agent(), scorer=checks())
[log] = inspect_ai.eval(task, model="none", display="none")
assert log.results.scores[0].metrics["accuracy"].value == 1
