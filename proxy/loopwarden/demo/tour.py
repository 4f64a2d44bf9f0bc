"""`loopwarden demo`: plays each script through the real proxy, and tells what happens."""

from tempfile import TemporaryDirectory

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from loopwarden.config.loading import Overrides
from loopwarden.demo.agent import client_for, work
from loopwarden.demo.model import scripted_model
from loopwarden.demo.scripts import SCRIPTS
from loopwarden.service import Options, running
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.messages import PREFIX
from loopwarden.trajectory.text import excerpt


async def tour() -> None:
    console = Console(markup=False, highlight=False)

    def tell(label: str, text: str, style: str) -> None:
        console.print(Padding(Text(f"{label}: {text}", style), (0, 0, 0, 2), expand=False))

    def show_nudge(nudge: str, withheld: set[str]) -> None:
        if withheld:
            tell(
                "Withheld", f"For this step, the model may not call {', '.join(withheld)}.", "cyan"
            )
        else:
            tell("Nudge", nudge, "yellow")

    async def show_step(step: int, call: str, result: str) -> None:
        console.print(f"  {step:>2}  {call} → {excerpt(result, 44)}", style="dim")

    console.print("The model is scripted. The agent (on the openai SDK) and the proxy are real.")
    async with scripted_model(show_nudge) as upstream:
        with TemporaryDirectory() as folder:
            options = Options(None, Overrides(upstream), port=0, admin_port=0, store=f"{folder}/db")
            async with running(options) as proxy, client_for(f"{proxy.url}/v1", "demo") as client:
                for script in SCRIPTS:
                    console.print(f"\n{script.title}", style="bold")
                    tell("Task", script.task, "none")
                    answer = await work(client, script.task, show_step)
                    halted = answer.startswith(PREFIX)
                    tell("Halt" if halted else "Answer", answer, "red" if halted else "green")
                console.print(f"\n{_tally(proxy.metrics)}")
    console.print("To try the console, run: loopwarden demo --live")
    console.print("To supervise your own agent, run: loopwarden serve")


def _tally(metrics: Metrics) -> str:
    total = metrics.total
    return (
        f"Requests: {total('requests')}. Nudges: {total('interventions', action='nudge')}. "
        f"Withheld: {total('interventions', action='withhold')}. "
        f"Recovered: {total('recoveries')}. Halted: {total('interventions', action='halt')}."
    )
