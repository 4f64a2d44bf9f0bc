"""All that can be checked of deploy/ with no container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from loopwarden.config.loading import load
from loopwarden.demo.samples import configuration
from tests.support.ports import free_port

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SECRETS = dict.fromkeys(["VALKEY_PASSWORD", "GRAFANA_PASSWORD", "LOOPWARDEN_ADMIN_TOKEN"], "dummy")
LAST_WRITE_S = 10


@pytest.fixture
def tool(tmp_path):
    def tool(name, *arguments, status=0, **variables):
        program = shutil.which(name)
        assert program, f"{name} must be on PATH"
        env = {"PATH": os.defpath, "HOME": str(tmp_path), **variables}
        done = subprocess.run([program, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return tool


def compose(tool, **options):
    files = ["--env-file", os.devnull, "-f", DEPLOY / "compose.yaml", "--profile", "demo"]
    return tool("docker-compose", *files, "config", "--format", "json", **options)


def test_compose_publishes_on_loopback_and_mounts_what_exists(tool):
    services = json.loads(compose(tool, **SECRETS))["services"]
    ports = [port for one in services.values() for port in one.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    mounts = [mount for one in services.values() for mount in one["volumes"]]
    assert {Path(one["source"]).is_dir() for one in mounts if one["type"] == "bind"} == {True}


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_password(tool, missing):
    assert missing in compose(tool, status=1, **SECRETS | {missing: ""})


def test_the_configurations_are_valid_and_the_demos_is_current():
    for folder in ("config", "kubernetes"):
        assert load(DEPLOY / folder / "loopwarden.yaml").policies["default"].mode == "shadow"
    assert (DEPLOY / "config/demo.yaml").read_text().endswith(configuration("http://demo:4102/v1"))


def test_the_manifests_are_valid_and_let_streams_drain(tool, tmp_path):
    built = tmp_path / "built.yaml"
    built.write_text(tool("kustomize", "build", DEPLOY / "kubernetes"))
    kinds = {one["kind"]: one for one in YAML().load_all(built)}
    assert tool("kubernetes-validate", "--strict", built).count(" passed ") == len(kinds)
    assert [port["targetPort"] for port in kinds["Service"]["spec"]["ports"]] == ["agents"]
    pod = kinds["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    drain = next(one["value"] for one in container["env"] if one["name"] == "LOOPWARDEN_DRAIN")
    pause = container["lifecycle"]["preStop"]["exec"]["command"][1]
    assert pod["terminationGracePeriodSeconds"] >= int(pause) + int(drain) + LAST_WRITE_S


def test_the_unit_is_valid_and_hardened(tool, tmp_path):
    unit = tmp_path / "loopwarden.service"
    unit.write_text(
        (DEPLOY / "systemd" / unit.name).read_text().replace("/opt/loopwarden", sys.prefix)
    )
    assert tool("systemd-analyze", "verify", unit) == ""
    tool("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_dockerfiles_commands_install_and_start_the_proxy(tmp_path, upstream):
    text = (DEPLOY / "Dockerfile").read_text()
    text = re.sub(r"(/opt|/var/lib)/loopwarden", rf"{tmp_path}\g<0>", text)
    source = tmp_path / "src"
    shutil.copytree(ROOT / "proxy", source / "proxy")
    for name in re.search(r"COPY (.*) \./", text)[1].split():
        shutil.copy(ROOT / name, source)
    install = re.search(r"RUN python3 (.*)", text)[1]
    subprocess.run(f"{sys.executable} {install}", shell=True, cwd=source, check=True)
    shutil.rmtree(source)
    env = dict(re.findall(r"ENV (\w+)=(.*)", text.replace("$PATH", os.defpath)))
    env |= {f"LOOPWARDEN_{one}HOST": "127.0.0.1" for one in ("", "ADMIN_")}
    env |= {f"LOOPWARDEN_{one}PORT": str(free_port()) for one in ("", "ADMIN_")}
    env |= {"LOOPWARDEN_UPSTREAM": upstream.url, "HOME": str(tmp_path)}
    check, entry, command = map(json.loads, re.findall(r"(?:CMD|ENTRYPOINT) (\[.*)", text))
    assert subprocess.run(check, env=env, capture_output=True).returncode == 1
    with subprocess.Popen(entry + command, env=env, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            assert "watching" in proxy.stdout.readline()
            assert subprocess.run(check, env=env).returncode == 0
        finally:
            proxy.terminate()
    assert proxy.returncode == 0


def test_each_limit_on_memory_is_twice_the_setting():
    for folder in ("config", "kubernetes"):
        assert load(DEPLOY / folder / "loopwarden.yaml").memory_mb == 512
    pod = YAML().load(DEPLOY / "kubernetes/deployment.yaml")["spec"]["template"]["spec"]
    resources = pod["containers"][0]["resources"]
    assert (resources["requests"]["memory"], resources["limits"]["memory"]) == ("512Mi", "1Gi")
    assert YAML().load(DEPLOY / "compose.yaml")["services"]["loopwarden"]["mem_limit"] == "1g"
    assert "\nMemoryMax=1G\n" in (DEPLOY / "systemd/loopwarden.service").read_text()
