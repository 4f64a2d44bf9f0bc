"""`check` and `keys`."""

import pytest
from typer.testing import CliRunner

from loopwarden.cli.main import app
from loopwarden.config.keys import digest
from loopwarden.config.loading import load


@pytest.fixture
def path(tmp_path):
    return tmp_path / "c.yaml"


@pytest.fixture
def command(path):
    return lambda line, typed="": CliRunner().invoke(
        app, [*line.split(), "--config", str(path)], input=typed
    )


def test_check_names_the_line_and_passes_once_it_is_mended(command, path):
    path.write_text("policies:\n  trial: {mod: shadow}\n")
    done = command("check")
    assert done.exit_code == 1
    assert done.stderr == f"{path}:2: policies.trial.mod: unknown setting; did you mean `mode`?\n"
    path.write_text("policies:\n  trial: {mode: shadow}\n")
    assert command("check").exit_code == 0


def test_a_new_key_is_shown_once_listed_and_removed(command, path):
    key = command("keys add ci").stdout.strip()
    assert load(path).keys[0].sha256 == digest(key)
    assert key not in path.read_text()
    assert command("keys list").stdout.split()[3:] == ["ci", "default", "default"]
    assert command("keys remove ci").exit_code == 0
    assert load(path).keys == ()


@pytest.mark.parametrize("typed", ["sk-dummy", "sk-dummy\n", "\ufeffsk-dummy\r\n"])
def test_a_key_on_standard_input_is_never_shown(command, path, typed):
    done = command("keys add ci", typed)
    assert load(path).keys[0].sha256 == digest("sk-dummy")
    assert "sk-dummy" not in done.output + path.read_text()


@pytest.mark.parametrize("typed", ["", "sk-one\nsk-two\n", "Bearer sk-one"])
def test_anything_but_one_key_is_refused(command, path, typed):
    done = command("keys add ci --stdin", typed)
    assert (done.exit_code, path.exists()) == (1, False)
    assert "must hold one key" in done.stderr


@pytest.mark.parametrize(("unknown_keys", "warns"), [("pass", True), ("reject", False)])
def test_removing_a_key_that_would_still_pass_says_so(command, path, unknown_keys, warns):
    path.write_text(f"unknown_keys: {unknown_keys}\n")
    command("keys add ci")
    done = command("keys remove ci")
    assert (done.exit_code, "keys revoke" in done.stderr) == (0, warns)


@pytest.mark.parametrize(
    "entry",
    [
        "{name: ci, sha256: DIGEST}",
        "{name: ci, revoked: false, sha256: DIGEST}",
        "name: ci\n    sha256: DIGEST",
        "sha256: DIGEST\n    name: ci",
    ],
)
def test_a_key_is_revoked_in_place(command, path, entry):
    path.write_text(f"keys:\n  - {entry.replace('DIGEST', digest('sk-dummy'))}  # Nightly\n")
    assert [command("keys revoke ci").exit_code for _ in range(2)] == [0, 0]
    assert load(path).keys[0].revoked
    assert "# Nightly" in path.read_text()
    assert command("keys list").stdout.split()[-1] == "revoked"


def test_a_key_is_added_with_its_expiry_and_an_expired_one_is_pointed_out(command, path):
    assert command("keys add ci --expires 2999-01-31").exit_code == 0
    assert "expires on 2999-01-31 00:00 UTC" in command("keys list").stdout
    path.write_text(path.read_text().replace("2999", "2020"))
    assert "Warning: key ci expired on 2020-01-31" in command("check").stderr
    assert command("keys revoke ci").exit_code == 0


@pytest.mark.parametrize(("when", "cause"), [("30d", "must be a date"), ("2020-01-31", "future")])
def test_no_key_is_made_with_a_bad_expiry(command, when, cause):
    done = command(f"keys add ci --expires {when}")
    assert (done.exit_code, done.stdout, cause in done.stderr) == (1, "", True)
