"""`taximeter export`."""

from typing import Annotated

import typer

from taximeter.cli import flags


def command(
    run: flags.Run = None,
    otel_text: Annotated[bool, typer.Option("--otel-text", help="Also send prompts, replies and tool text.")] = False,
) -> None:
    """Send a stored run to an OpenTelemetry collector.

    It is the one at OTEL_EXPORTER_OTLP_ENDPOINT.
    """
    from taximeter.report.otel import export_run
    from taximeter.store.reader import Store
    from taximeter.wording import counted

    stored = Store.open().load(run)
    if sent := export_run(stored, include_text=otel_text):
        print(f"sent {counted(sent, 'span')} of run {stored.id}")
    else:
        print(f"sent nothing of run {stored.id}: it is empty, or OTEL_SDK_DISABLED is true")
