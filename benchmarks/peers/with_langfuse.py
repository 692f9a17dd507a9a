import sys

from langfuse import Evaluation, Langfuse
from workload import CHECKS, DELAY, answer, cases


def evaluator(name, check):
    return lambda *, output, **_: Evaluation(name=name, value=check(output), data_type="BOOLEAN")


async def slow_task(*, item, **_):
    import asyncio

    return await asyncio.get_running_loop().run_in_executor(threads, answer, item)


if DELAY:
    from concurrent.futures import ThreadPoolExecutor

    # The SDK runs a plain function one item at a time, so a slow agent needs threads of its own.
    threads = ThreadPoolExecutor(int(sys.argv[1]))

client = Langfuse()
result = client.run_experiment(
    name="bench",
    data=[{"input": case["input"]} for case in cases()],
    task=slow_task if DELAY else lambda *, item, **_: answer(item),
    evaluators=[evaluator(*pair) for pair in CHECKS.items()],
    max_concurrency=int(sys.argv[1]),
)
client.flush()
assert sum(score.value for item in result.item_results for score in item.evaluations) == 3 * len(cases())
