import subprocess

import pytest

from tests.dashboards.prometheus.prometheus import program
from tests.dashboards.reading import DEPLOYED


@pytest.mark.parametrize("check", ["check config prometheus.yml", "test rules alert-tests.yml"])
def test_promtool_passes(check):
    command = [program("promtool"), *check.split()]
    done = subprocess.run(command, cwd=DEPLOYED, env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
