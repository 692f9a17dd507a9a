from dataclasses import dataclass

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator
from workload import CHECKS, answer, cases


@dataclass
class Checks(Evaluator):
    def evaluate(self, ctx):
        return {name: check(ctx.output) for name, check in CHECKS.items()}


async def task(inputs):
    return answer(inputs)


dataset = Dataset(name="bench", cases=[Case(name=case["id"], inputs=case) for case in cases()], evaluators=[Checks()])
assert dataset.evaluate_sync(task, max_concurrency=4, progress=False).averages().assertions == 1
