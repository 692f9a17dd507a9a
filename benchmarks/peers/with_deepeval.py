from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import BaseMetric
from deepeval.test_case import LLMTestCase, ToolCall
from workload import CHECKS, answer, cases


class Check(BaseMetric):
    def __init__(self, name):
        self.name, self.threshold = name, 1

    def measure(self, test_case, *_, **__):
        calls = [{"name": call.name} for call in test_case.tools_called]
        self.success = CHECKS[self.name]({"output": test_case.actual_output, "tool_calls": calls})
        self.score = float(self.success)
        return self.score

    async def a_measure(self, test_case, *_, **__):
        return self.measure(test_case)

    def is_successful(self):
        return self.success

    @property
    def __name__(self):
        return self.name


def test_case(case):
    reply = answer(case)
    calls = [ToolCall(name=call["name"]) for call in reply["tool_calls"]]
    return LLMTestCase(input=case["input"], actual_output=reply["output"], tools_called=calls)


result = evaluate(
    [test_case(case) for case in cases()],
    [Check(name) for name in CHECKS],
    async_config=AsyncConfig(run_async=False),
    cache_config=CacheConfig(write_cache=False),
    display_config=DisplayConfig(show_indicator=False, print_results=False),
)
assert all(test.success for test in result.test_results)
