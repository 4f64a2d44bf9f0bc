import pytest

from loopwarden.config.loading import Overrides, load, load_to_serve
from loopwarden.config.problems import ConfigError

KEY = f"{{name: ci, sha256: {'a' * 64}"


def problems(path):
    with pytest.raises(ConfigError) as raised:
        load_to_serve(path, Overrides())
    return str(raised.value).replace(str(path), "").splitlines()


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("# A note\npolices: {}", 2, "did you mean `policies`?"),
        ("policies:\n a:\n  watchers:\n   budget:\n    round: 3", 5, "did you mean `rounds`?"),
        ("policies:\n a:\n  watchers:\n   repeats: false", 4, "did you mean `repeat`?"),
        ("policies:\n a:\n  watchers:\n   repeat: {times: 1}", 4, "greater than or equal to 2"),
        ("policies:\n a:\n  mode: Shadow", 3, "must be 'enforce', 'shadow' or 'off'"),
        ("policies:\n a:\n  extends: defualt", 3, "did you mean `default`?"),
        ("policies:\n a: {extends: a}", 2, "goes in a circle: a → a"),
        ("policies:\n a:\n  tools: {exempt: wait}", 3, "must be a list"),
        ("policies:\n a:\n  wording: {halt: '{proof}'}", 3, "{proof} is not a placeholder"),
        ("policies:\n a:\n  automatic_prompts: ['(']", 3, "valid regular expression"),
        ("policies:\n a:\n  noise: ['a{99999999999}']", 3, "valid regular expression"),
        ('policies:\n a:\n  noise: ["\\d+"]', 3, "in single quotes"),
        ("upstreams:\n a:\n  base_url: http://127.0.0.1\n  ca_bundle: ~certs/ca.pem", 4, "`~/`"),
        ("policies:\n a:\n  noise: ['((a{300}){300}){300}']", 3, "counting repeats"),
        ("upstreams:\n a: {}", 2, "base_url: this setting is required"),
        ("upstreams:\n a:\n  base_url: localhost:80", 3, "begins with http://"),
        ("upstreams:\n a:\n  base_url: http://127.0.0.1\n  api_key_env: LW_UNSET", 4, "not set"),
        ("upstreams:\n a:\n  base_url: http://127.0.0.1\n  ca_bundle: no.pem", 4, "cannot be read"),
        (f"keys:\n- {KEY}, polcy: a}}", 2, "did you mean `policy`?"),
        (f"keys:\n- {KEY}, upstream: far}}", 2, "unknown upstream; the choices are default"),
        ("keys: []\nkeys: []", 2, "duplicate key"),
        ("ledger:\n\tmax_mb: 1", 2, "is not valid YAML"),
        ("keys:\n- name:\u00a0ci\n  sha256: a", 3, "a no-break space"),
        ("- keys", 1, "must be a mapping of sections"),
    ],
)
def test_a_problem_names_its_line_and_cause(written, text, line, cause):
    (problem,) = problems(written(text))
    assert problem.startswith(f":{line}: ")
    assert cause in problem


@pytest.mark.parametrize(
    "text",
    [
        "keys:\n- {name: ci, sha256: sk-planted}",
        "keys:\n- {name: ci, key: sk-planted}",
        "upstreams:\n a: {base_url: 'http://me:sk-planted@127.0.0.1'}",
        "upstreams:\n a: {base_url: 'http://127.0.0.1', api_key_env: sk-planted}",
        "a: sk-planted\na: sk-planted",
    ],
)
def test_a_key_in_the_wrong_place_is_not_repeated(written, text):
    assert "planted" not in "".join(problems(written(text)))


@pytest.mark.parametrize(
    "text", ["%YAML 1.3\n---\nkeys: []", "a: !!bool maybe", "? [{a: [b]}]\n: c"]
)
def test_what_trips_the_parser_is_a_problem_too(written, text):
    assert len(problems(written(text))) == 1


def test_a_missing_file_is_named(tmp_path):
    assert problems(tmp_path / "none.yaml") == [": cannot be read: No such file or directory"]


@pytest.mark.parametrize("text", ["", "# Nothing yet\n", "upstreams:\npolicies:\nkeys:\nledger:\n"])
def test_an_empty_file_means_the_defaults(written, text):
    assert load(written(text)) == load(None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_are_read(written, encoding):
    path = written("policies:\r\n  café: {mode: off}\r\n", encoding)
    assert load(path).policies["café"].mode == "off"


def test_a_name_is_found_however_its_accents_were_saved(written):
    apart = "cafe\u0301"
    policies = f"policies: {{café: {{mode: shadow}}, b: {{extends: {apart}}}}}"
    path = written(f"{policies}\nkeys: [{KEY}, policy: {apart}}}]")
    assert load(path).policy_of("ci").mode == load(path).policies["b"].mode == "shadow"
    assert load(path, Overrides(policy=apart)).policies["default"].mode == "shadow"


def test_the_command_line_shadows_what_enforces_and_moves_the_default_upstream(written):
    path = written(
        "policies: {quiet: {mode: off}}\n"
        "upstreams: {default: {base_url: 'http://127.0.0.1:1', read_timeout_s: 5}}"
    )
    settings = load(path, Overrides("http://127.0.0.1:2", shadow=True))
    assert [settings.policies[name].mode for name in ("default", "quiet")] == ["shadow", "off"]
    upstream = settings.upstreams["default"]
    assert (upstream.base_url, upstream.read_timeout_s) == ("http://127.0.0.1:2", 5)
