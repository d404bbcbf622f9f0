import gc

from support.agents import HAIKU, post

from taximeter.records import Message
from taximeter.run.lifecycle import open_run
from taximeter.run.options import Options

PROMPTS = [f"overflow {number}" for number in range(150)]


def prompts_in_memory():
    gc.collect()
    return sum(type(each) is Message and each.text.startswith("overflow ") for each in gc.get_objects())


def test_a_long_session_keeps_only_its_newest_prompts_in_memory_and_loses_none(provider):
    with open_run("trace", Options(store="off")) as run, run.only_trial() as (meter, _):
        for prompt in PROMPTS:
            post({"model": HAIKU, "max_tokens": 9, "messages": [{"role": "user", "content": prompt}]})
        assert 0 < prompts_in_memory() < 80
        assert meter.call(meter.calls()[0].id).messages[0].text == PROMPTS[0]
    assert [call.messages[0].text for call in run.record.trials[0].trace] == PROMPTS
    assert (run.record.cost.dollars, len(run.record.other_calls)) == (provider.bill, 0)
