import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry import trace as global_tracing
from opentelemetry.sdk.trace import TracerProvider
from report.collector import DELEGATION, Collector, attributes, outline
from report.samples import HOSTILE, START, call, case, delegation, play, run, run_with_text_everywhere, trial

from taximeter.errors import TaximeterError, UsageError
from taximeter.records import Message, Trace
from taximeter.report.otel import OtelSink, export_run
from taximeter.store.writer import StoreSink


@pytest.fixture(autouse=True)
def collector(isolated, monkeypatch):
    """Every test has one, so that none sends to the default port."""
    receiver = Collector()
    with receiver.over_http() as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        yield receiver


def asks(verdict="pass", *complaints):
    return run(case("asks", trial(verdict, *complaints, calls=delegation())), started_at=START - 1)


def export_live(finished):
    warnings = []
    play(OtelSink(warn=warnings.append), finished)
    return warnings


def test_subagents_nest_under_their_tool(collector):
    assert export_live(asks()) == []
    nodes = [(span.span_id, span.parent_span_id, span.start_time_unix_nano, span.name) for span in collector.spans]
    assert outline(nodes) == ["eval run", *DELEGATION]
    assert not isinstance(global_tracing.get_tracer_provider(), TracerProvider)


def test_tokens_and_dollars_are_counted_once(collector):
    calls = [*delegation(), call(replayed=True)]
    export_live(run(case("asks", trial(calls=calls)), other_calls=Trace([call(attribution="none")])))
    assert collector.total("gen_ai.usage.input_tokens") == 6 * 312
    assert collector.total("gen_ai.usage.output_tokens") == 6 * 47
    assert collector.total("gen_ai.usage.cache_read.input_tokens") == 200
    assert collector.total("taximeter.replayed.input_tokens") == 312
    assert collector.total("taximeter.call.spent_usd") == pytest.approx(6 * 0.000547)
    assert collector.total("taximeter.run.cost_usd") == pytest.approx(7 * 0.000547)


def test_an_unknown_cost_is_not_zero(collector):
    export_run(run(case("a", trial(calls=[call(cost=None)]))))
    [found] = [attributes(span) for span in collector.spans if span.kind == span.SPAN_KIND_CLIENT]
    assert "taximeter.call.cost_usd" not in found
    required = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "anthropic"}
    assert found.items() >= {**required, "taximeter.call.cost_complete": False}.items()


def test_verdicts_are_sent_and_text_is_not(collector):
    export_run(asks("fail", "SECRET complaint"))
    [root] = [span for span in collector.spans if span.name == "trial asks"]
    assert attributes(root.events[0]) == {
        "gen_ai.evaluation.name": "asks",
        "gen_ai.evaluation.score.label": "fail",
        "gen_ai.evaluation.score.value": 0.0,
    }
    assert "429" in [attributes(span).get("error.type") for span in collector.spans]
    assert "SECRET" not in str(collector.requests)


@pytest.mark.parametrize("by_variable", [False, True])
def test_text_is_sent_on_request(collector, monkeypatch, by_variable):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", str(by_variable))
    export_run(asks("fail", "SECRET complaint"), include_text=not by_variable)
    first = next(attributes(span) for span in collector.spans if span.name.startswith("chat"))
    assert json.loads(first["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "SECRET question"}]}
    ]
    assert all(f"SECRET {word}" in str(collector.requests) for word in ("system", "query", "passage", "complaint"))


def test_any_text_can_be_sent(collector):
    assert export_run(run_with_text_everywhere(HOSTILE), include_text=True) == len(collector.spans) > 0


def test_a_run_keeps_its_ids_from_one_export_to_the_next(collector):
    finished = asks()
    export_live(finished)
    sent = export_run(finished)
    assert len({(span.trace_id, span.span_id) for span in collector.spans}) == sent == len(collector.spans) / 2


def test_the_standard_variables_are_honoured(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "stage=ci")
    export_run(asks())
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    export_run(asks())
    first, last = (attributes(collector.requests[index].resource_spans[0].resource) for index in (0, -1))
    assert (first["service.name"], last["service.name"], last["stage"]) == ("taximeter", "shop", "ci")
    assert collector.headers["x-team"] == "blue"


def test_a_disabled_sdk_sends_nothing(collector, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    assert (export_live(asks()), export_run(asks()), collector.requests) == ([], 0, [])


def test_grpc_takes_a_run_whose_text_is_past_its_message_limit(collector, monkeypatch):
    history = (Message("user", "x" * 50_000),) * 20
    with collector.over_grpc() as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", url)
        export_run(run(case("a", trial(calls=[call(messages=history) for _ in range(30)]))), include_text=True)
    assert collector.total("gen_ai.usage.output_tokens") == 30 * 47


def test_no_span_is_dropped_from_a_burst_or_by_a_sampler(collector, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    assert export_live(run(*(case(f"c{number}", trial()) for number in range(450)))) == []
    assert len(collector.spans) == 450 * 5 + 1


@pytest.mark.parametrize("trouble", ["dead", "hanging", "refusing"])
def test_a_bad_collector_costs_one_warning(collector, monkeypatch, caplog, trouble):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.1")
    with socket.socket() as never_listens:
        never_listens.bind(("127.0.0.1", 0))
        if trouble == "dead":
            url = f"http://me:hunter2@127.0.0.1:{never_listens.getsockname()[1]}"
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        elif trouble == "hanging":
            collector.answering.clear()
        else:
            collector.status = 401
        [warning] = export_live(asks())
        with pytest.raises(TaximeterError, match="none of the spans"):
            export_run(asks())
    assert "`taximeter export abcd1234`" in warning
    assert "hunter2" not in warning
    assert not caplog.records


@pytest.mark.parametrize(("name", "value"), [("PROTOCOL", "http/json"), ("TIMEOUT", "soon"), ("HEADERS", "Bearer k")])
def test_a_bad_setting_is_refused_before_the_run(monkeypatch, name, value):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    with pytest.raises(UsageError, match="OTEL_"):
        OtelSink(warn=print)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    monkeypatch.delitem(sys.modules, "taximeter.report.otel_delivery", raising=False)
    with pytest.raises(UsageError, match=r"taximeter\[otel\]"):
        OtelSink(warn=print)


def test_the_anthropic_sdks_own_spans_earn_a_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic._tracing", object())
    assert export_live(asks()) == []
    monkeypatch.setattr(global_tracing, "get_tracer_provider", lambda: TracerProvider(shutdown_on_exit=False))
    assert "ANTHROPIC_OPEN_TELEMETRY=false" in export_live(asks())[0]
    monkeypatch.setenv("ANTHROPIC_OPEN_TELEMETRY", "false")
    assert export_live(asks()) == []


@pytest.mark.parametrize(("status", "code", "said"), [(200, 0, "sent 13 spans of run abcd1234"), (401, 3, "401")])
def test_the_command_exports_the_latest_stored_run(collector, tmp_path, status, code, said):
    play(StoreSink(warn=pytest.fail), asks())
    collector.status = status
    command = [Path(sys.executable).with_name("taximeter"), "export"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    [line] = (done.stdout + done.stderr).splitlines()
    assert (done.returncode, said in line) == (code, True)
    assert len(collector.spans) == (0 if code else 13)
