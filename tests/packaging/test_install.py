"""The package works away from the checkout, with only the dependencies that it declares."""

import subprocess
import sys
from pathlib import Path

import pytest

from loopwarden.demo.agent import client_for, work
from loopwarden.demo.model import scripted_model
from loopwarden.demo.scripts import SCRIPTS
from tests.cli.commands import run, serving

ROOT = Path(__file__).parents[2]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module", params=[wheel, git_url])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    install = [folder / "venv/bin/pip", "install", "--no-compile", "-c", ROOT / "constraints.txt"]
    subprocess.run([*install, request.param(folder)], cwd=folder, check=True)
    return [folder / "venv/bin/loopwarden"]


def test_the_demo_plays(program, tmp_path):
    done = run("demo", home=tmp_path, program=program)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Recovered: 2. Halted: 1." in done.stdout


async def test_serve_halts_a_loop(program, tmp_path):
    async def ignore(*step):
        pass

    nudges = []
    async with scripted_model(lambda nudge, withheld: nudges.append(nudge)) as upstream:
        with serving(home=tmp_path, upstream=upstream, program=program) as server:
            async with client_for(server.base_url, "dummy") as client:
                answer = await work(client, SCRIPTS[-1].task, ignore)
    assert nudges
    assert answer.startswith("[loopwarden]")
