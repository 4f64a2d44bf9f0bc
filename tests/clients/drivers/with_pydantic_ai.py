from pathlib import Path

from common import LIMIT, MODEL, VARIANT, Report, converse, read_file
from pydantic_ai import Agent, ModelRetry, UsageLimits, capture_run_messages

if VARIANT == "traced":
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    provider, spans = TracerProvider(), Path("spans.json").open("w")  # noqa: SIM115
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=spans)))
    trace.set_tracer_provider(provider)
    Agent.instrument_all()

agent = Agent(
    f"openai-chat:{MODEL}" if VARIANT == "chat" else f"openai:{MODEL}",
    output_type=Report if VARIANT == "structured" else str,
    retries=LIMIT,
)
history = []


@agent.tool_plain(name="read_file")
def read(path: str) -> str:
    try:
        return read_file(path)
    except OSError as error:
        raise ModelRetry(str(error)) from None


def ask(prompt):
    limits = UsageLimits(request_limit=LIMIT)
    with capture_run_messages() as messages:
        try:
            return agent.run_sync(prompt, message_history=history, usage_limits=limits).output
        finally:
            history[:] = messages


converse(ask)
