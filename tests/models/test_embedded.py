"""What the embedded model does before llama.cpp runs. None of this needs the `local` extra."""

import struct
import subprocess
import sys

import jinja2
import pytest

from taximeter.errors import UsageError
from taximeter.models.embedded import server, weights
from taximeter.models.embedded.template import TOOL_AWARE_CHATML, replacement_template


def gguf_with(path, metadata=None):
    def text(value):
        return struct.pack("<Q", len(value.encode())) + value.encode()

    entries = [text(key) + struct.pack("<I", 8) + text(value) for key, value in (metadata or {}).items()]
    path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, len(entries)) + b"".join(entries))
    return path


def test_importing_loads_nothing_of_the_extra():
    extra = {"xllamacpp", "gguf", "numpy", "huggingface_hub", "filelock"}
    program = f"import sys, taximeter.models.embedded.server; print({extra} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(UsageError, match=r"(?s)uv run --extra local.*pip install.*\[local\]"):
        server.start(None)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("absent", "no such file"), ("", "not a file"), ("page", "not a GGUF"), ("empty", "not a GGUF")],
)
def test_a_wrong_file_is_refused_by_name(tmp_path, name, complaint):
    (tmp_path / "page").write_text("<html>Sign in</html>")
    (tmp_path / "empty").touch()
    with pytest.raises(UsageError, match=complaint) as refusal:
        server.check_available(tmp_path / name)
    assert str(refusal.value).startswith(str(tmp_path / name))


def test_an_x86_cpu_needs_avx2(monkeypatch, tmp_path):
    monkeypatch.setattr(server, "find_spec", lambda name: name)
    monkeypatch.setattr(server.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(server, "CPU_INFO", tmp_path / "cpuinfo")
    server.CPU_INFO.write_text("flags: sse2 avx avx2\n")
    server.check_available(None)
    server.CPU_INFO.write_text("flags: sse2 avx\n")
    with pytest.raises(UsageError, match="AVX2"):
        server.check_available(None)


def test_a_cached_model_is_used_as_it_is(monkeypatch, tmp_path):
    monkeypatch.setenv("TAXIMETER_CACHE_DIR", str(tmp_path))
    (tmp_path / "models").mkdir()
    cached = gguf_with(tmp_path / "models" / "smollm2-1.7b-instruct-q4_0.gguf")
    assert weights.fetch(weights.DEFAULT) == cached


def test_a_cache_that_cannot_be_made_names_the_way_out(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TAXIMETER_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(UsageError, match="TAXIMETER_CACHE_DIR"):
        weights.fetch(weights.DEFAULT)


@pytest.mark.parametrize(
    ("metadata", "replaced"),
    [
        ({}, True),
        ({"tokenizer.chat_template": "<|im_start|>{{ messages }}"}, True),
        ({"tokenizer.chat_template": "<|im_start|>{% if tools %}{% endif %}"}, False),
        ({"tokenizer.chat_template": "<|im_start|>", "tokenizer.chat_template.tool_use": "{{ tools }}"}, False),
    ],
)
def test_only_a_template_that_ignores_tools_is_replaced(tmp_path, metadata, replaced):
    chosen = replacement_template(gguf_with(tmp_path / "model.gguf", metadata))
    assert chosen == (TOOL_AWARE_CHATML.read_text() if replaced else None)


def test_a_model_of_another_format_keeps_its_template_with_a_warning(tmp_path, caplog):
    gguf = gguf_with(tmp_path / "model.gguf", {"tokenizer.chat_template": "[INST]{{ messages }}"})
    assert replacement_template(gguf) is None
    assert "no place for tools" in caplog.text


def test_the_template_shows_tools_calls_and_results():
    add = {"name": "add", "description": "Add.", "parameters": {"properties": {"a": {}, "b": {}}}}
    calls = [{"function": {"name": "add", "arguments": {"a": 1}}}, {"function": {"name": "now", "arguments": "{}"}}]
    prompt = jinja2.Template(TOOL_AWARE_CHATML.read_text()).render(
        tools=[{"function": add}, {"function": {"name": "now"}}],
        messages=[
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Go"},
            {"role": "assistant", "content": None, "tool_calls": calls},
            {"role": "tool", "content": "3"},
        ],
        add_generation_prompt=True,
    )
    assert prompt.startswith("<|im_start|>system\nBe brief.\n\nTools:\nadd(a, b): Add.\nnow(): \n")
    assert prompt.endswith(
        "<|im_start|>user\nGo<|im_end|>\n<|im_start|>assistant\n"
        '<tool_call>[{"name": "add", "arguments": {"a": 1}}, {"name": "now", "arguments": {}}]</tool_call><|im_end|>\n'
        "<|im_start|>user\nTool result: 3<|im_end|>\n<|im_start|>assistant\n"
    )
