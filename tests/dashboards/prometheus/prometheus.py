"""A real Prometheus on loopback, with the deployed settings, and asked as Grafana asks it."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from ruamel.yaml import YAML

from tests.dashboards.reading import DEPLOYED, VARIABLE
from tests.support.ports import free_port

SCRAPE_S = 1


@dataclass(frozen=True)
class Period:
    start: float
    end: float


@contextmanager
def running(command, log, env=None):
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, env=env or {}
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def program(name):
    found = shutil.which(name)
    assert found, f"{name} must be on PATH; Debian has it in the package `prometheus`"
    return found


class Prometheus:
    def __init__(self, port):
        self._url = f"http://127.0.0.1:{port}/api/v1"

    def get(self, path, **parameters):
        url = f"{self._url}/{path}?{urlencode(parameters)}"
        try:
            with build_opener(ProxyHandler({})).open(url, timeout=30) as reply:
                return json.load(reply)["data"]
        except HTTPError as error:
            raise OSError(f"{parameters}: {error.read().decode()}") from None

    def values(self, query, **parameters):
        found = self.get("query", query=query, **parameters)["result"]
        return [float(one["value"][1]) for one in found]

    def draw(self, target, period, **variables):
        """A panel's query, as (labels, [(time, value), ...]) for each series."""
        variables = {
            "job": "loopwarden",
            "key": ".*",
            "instance": ".*",
            "__range": f"{int(period.end - period.start) + 1}s",
            "__rate_interval": f"{6 * SCRAPE_S}s",
        } | variables
        query = VARIABLE.sub(lambda match: variables[match[1]], target["expr"])
        if target["instant"]:
            found = self.get("query", query=query, time=period.end)
        else:
            found = self.get(
                "query_range", query=query, start=period.start, end=period.end, step=SCRAPE_S
            )
        return [
            (
                one["metric"],
                [(at, float(value)) for at, value in one.get("values") or [one["value"]]],
            )
            for one in found["result"]
        ]


@contextmanager
def prometheus(folder, ports):
    """Only the way to find replicas, and the pace, differ from what is deployed."""
    settings = YAML(typ="safe").load(DEPLOYED / "prometheus.yml")
    settings["global"] = dict.fromkeys(settings["global"], f"{SCRAPE_S}s")
    settings["rule_files"] = [str(DEPLOYED / name) for name in settings["rule_files"]]
    (job,) = settings["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    config, port = folder / "prometheus.yml", free_port()
    config.write_text(json.dumps(settings))
    command = [program("prometheus"), f"--config.file={config}"]
    command += [f"--storage.tsdb.path={folder / 'tsdb'}", f"--web.listen-address=127.0.0.1:{port}"]
    with running(command, folder / "prometheus.log"):
        yield Prometheus(port)
