"""Edits in the cases that providers refuse. tests/profiles runs whole agents against them."""

import pytest
from anthropic.types.beta import BetaBrowserToolsetConfigsParam, BetaComputerToolsetConfigsParam

from loopwarden.dialects import mending
from loopwarden.dialects.editing import apply_edits, pack_items
from loopwarden.dialects.events import event
from loopwarden.dialects.messages.toolsets import MEMBERS
from loopwarden.dialects.routes import CHAT, MESSAGES, RESPONSES
from loopwarden.dialects.splicing import add_usage
from loopwarden.supervision.tool_rules import ToolSettings
from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.edits import Anchor, Placement, Rewrite, Veto
from loopwarden.trajectory.history import History, Place, Reading, extend
from tests.support.chat import user

ANCHOR = Anchor(0, 1, 0, 0)
TASK = user("Ship it.")
DONE = {"role": "assistant", "content": "Done."}


def entries(dialect, items):
    return extend(History(), dialect.read(items, 0, len(items)), Reading(AttemptReader())).entries


def use(name="t1", **fields):
    block = {"type": "tool_use", "id": name, "name": "navigate", "input": {}, **fields}
    return {"role": "assistant", "content": [block]}


def result(name="t1", **fields):
    return user([{"type": "tool_result", "tool_use_id": name, "content": "Fine.", **fields}])


def call(name="c1", **fields):
    return {"type": "function_call", "call_id": name, "name": "read", "arguments": "{}", **fields}


def output(name="c1", **fields):
    return {"type": "function_call_output", "call_id": name, "output": "Fine.", **fields}


@pytest.mark.parametrize("dialect", [CHAT, RESPONSES, MESSAGES], ids=lambda one: one.name)
@pytest.mark.parametrize("later", [[], [DONE, user("Thanks.")]])
def test_a_veto_follows_the_instructions_that_its_reply_saw(dialect, later):
    system, hidden = {"role": "system", "content": "Be brief."}, [use(), result()]
    veto = Veto(ANCHOR, pack_items(hidden), b"")
    body = {dialect.history_field: [TASK, system, *later]}
    edited = apply_edits(dialect, body, [(veto, Place(0, 0))])
    assert dialect.items(edited) == [TASK, system, *hidden, *later]


@pytest.mark.parametrize(
    ("given", "later", "sent"),
    [
        (None, [], "box"),
        ({"skills": []}, [], {"skills": [], "id": "box"}),
        (None, [DONE, user("Thanks.")], None),  # By then it may have expired.
    ],
)
def test_the_answer_to_a_vetoed_script_names_its_container(given, later, sent):
    veto = Veto(ANCHOR, pack_items([use(), result()]), b"", container="box")
    body = {"messages": [TASK, *later], "container": given}
    assert apply_edits(MESSAGES, body, [(veto, Place(0, 0))])["container"] == sent


def test_a_wrap_up_goes_before_a_system_message_without_content():
    system = {"role": "system", "output_config": {"effort": "low"}}
    items = [TASK, use(), result(), system]
    MESSAGES.nudge(items, Place(0, 3), "Sum up.", Placement.USER)
    assert items[2]["content"][1] == {"type": "text", "text": "Sum up."}
    assert items[3:] == [system]


def test_a_persons_words_follow_the_screenshot_that_they_replace():
    click = {"type": "computer_call", "call_id": "c1", "action": {"type": "wait"}}
    shot = output(
        type="computer_call_output", output={"type": "computer_screenshot", "file_id": "f"}
    )
    edit = Rewrite(ANCHOR, 0, "The page is down.")
    *_, blank, note = apply_edits(RESPONSES, {"input": [TASK, click, shot]}, [(edit, Place(1, 2))])[
        "input"
    ]
    assert blank["output"].keys() == {"type", "image_url"}
    assert note["content"][0]["text"] == "[loopwarden] The page is down."


def test_a_halt_gains_reasoning_only_where_other_replies_have_it():
    halt = {"role": "assistant", "content": "[loopwarden] Stopped."}
    assert CHAT.fit_halts({"messages": [DONE, halt]})["messages"] == [DONE, halt]
    thought = DONE | {"reasoning_content": ""}
    fitted = CHAT.fit_halts({"messages": [thought, DONE, halt]})["messages"]
    assert fitted == [thought, DONE, halt | {"reasoning_content": ""}]


def test_reasoning_that_the_client_was_not_shown_is_not_taken_away():
    def thinking(text):
        return DONE | {"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text}]}

    items = [TASK, thinking("Later.")]
    CHAT.unsay(items, 1, [{"reasoning_details": thinking("Vetoed.")["reasoning_details"]}])
    assert items[1] == thinking("Later.")


def test_encrypted_reasoning_is_not_joined():
    blocks = [{"type": "reasoning.encrypted", "index": 0, "data": data} for data in "ab"]
    chunks = [event({"choices": [{"delta": {"reasoning_details": [one]}}]}) for one in blocks]
    assert CHAT.said(CHAT.assemble(chunks))[0][0]["reasoning_details"] == blocks


def test_a_flag_in_the_usage_is_not_summed():
    usage = {"cost": 1, "is_byok": False}
    total = add_usage(usage, usage)
    assert total["is_byok"] is False and total["cost"] == 2
    assert add_usage({}, usage)["is_byok"] is False


# Hiding tools


def hidden(dialect, body, **rules):
    return dialect.without_tools(body, ToolSettings(**rules).always_refuses)


def named(dialect, name):
    if dialect is CHAT:
        return {"type": "function", "function": {"name": name}}
    return {"type": "function" if dialect is RESPONSES else "tool", "name": name}


@pytest.mark.parametrize(
    ("dialect", "instead"), [(CHAT, None), (RESPONSES, None), (MESSAGES, {"type": "auto"})]
)
def test_no_choice_names_a_hidden_tool(dialect, instead):
    read, drop = named(dialect, "read"), named(dialect, "drop")
    for choice, left in ((read, read), (drop, instead)):
        body = hidden(dialect, {"tools": [read, drop], "tool_choice": choice}, deny=["drop"])
        assert (body["tools"], body.get("tool_choice")) == ([read], left)
    assert "tool_choice" not in hidden(
        dialect, {"tools": [drop], "tool_choice": "required"}, deny=["drop"]
    )


@pytest.mark.parametrize("dialect", [CHAT, RESPONSES])
def test_a_choice_among_tools_loses_the_hidden_ones(dialect):
    def among(*tools):
        allowed = {"mode": "auto", "tools": list(tools)}
        return {"type": "allowed_tools"} | (
            {"allowed_tools": allowed} if dialect is CHAT else allowed
        )

    read, drop = named(dialect, "read"), named(dialect, "drop")
    for choice, left in ((among(read, drop), among(read)), (among(drop), "none")):
        body = {"tools": [read, drop], "tool_choice": choice}
        assert hidden(dialect, body, deny=["drop"])["tool_choice"] == left


@pytest.mark.parametrize(
    ("rules", "stays"),
    [
        ({"allow": ["browser.navigate"]}, True),
        ({"allow": ["navigate"]}, True),
        ({"deny": ["browser.navigate"]}, True),
        ({"allow": ["read"]}, False),
        ({"deny": ["browser.*"]}, False),
    ],
)
def test_a_toolset_stays_while_one_of_its_members_is_allowed(rules, stays):
    body = {"tools": [{"type": "browser_toolset_20260801"}]}
    assert hidden(MESSAGES, body, **rules) == (body if stays else {})


def test_the_members_of_toolsets_are_the_sdks():
    sdk = {"browser": BetaBrowserToolsetConfigsParam, "computer": BetaComputerToolsetConfigsParam}
    assert {family: set(names.split()) for family, names in MEMBERS.items()} == {
        family: set(configs.__annotations__) for family, configs in sdk.items()
    }


def test_an_mcp_server_goes_and_stays_with_its_toolset():
    toolset = {"type": "mcp_toolset", "mcp_server_name": "git", "configs": {"log": {}, "push": {}}}
    body = {"tools": [toolset], "mcp_servers": [{"name": "git"}]}
    assert hidden(MESSAGES, body, allow=["read"]) == {}
    assert hidden(MESSAGES, body, allow=["git.*"]) == body
    (left,) = hidden(MESSAGES, body, allow=["git.log"])["tools"]
    assert left["configs"] == {"log": {"enabled": True}, "push": {"enabled": False}}
    assert left["default_config"] == {"enabled": False}


# Mending


def test_a_running_call_may_be_answered_again_until_it_ends():
    items = [TASK, use(), result(status="running"), DONE, result(status="running"), DONE, result()]
    assert mending.faults(MESSAGES, items, []) == []
    (fault,) = mending.faults(MESSAGES, [*items, DONE, result()], [])
    assert (fault.last, fault.orphans) == (8, {"t1": 0})


@pytest.mark.parametrize("later", [[], [DONE, output()]])
def test_an_async_call_is_not_answered_for_its_client(later):
    assert mending.faults(RESPONSES, [TASK, call(**{"async": True}), TASK, *later], []) == []


@pytest.mark.parametrize(
    ("dialect", "tool", "late"),
    [(RESPONSES, {"async": True}, output()), (MESSAGES, {"type": "wait_20261101"}, result())],
)
def test_a_late_result_in_a_chain_is_no_orphan(dialect, tool, late):
    for tools, faults in (([tool], 0), ([], 1)):
        is_late = dialect.offers_async_tools({"tools": tools})
        assert len(mending.faults(dialect, [late], [DONE], is_late)) == faults


# Reading

THOUGHT = {"type": "reasoning", "id": "rs_1"}
PROGRAM = {"type": "program", "call_id": "p1", "code": "go()"}
SHELL = {"type": "shell_call", "call_id": "s1", "action": {"commands": ["ls"]}}
RAN = {"type": "shell_call_output", "call_id": "s1", "output": []}
HOSTED = {
    "program": [PROGRAM, {"type": "program_output", "call_id": "p1"}],
    "search": [
        {"type": "tool_search_call", "execution": "server"},
        {"type": "tool_search_output", "execution": "server"},
    ],
    "shell": [SHELL | {"environment": {"type": "container_reference"}}, RAN],
}


@pytest.mark.parametrize("tool", HOSTED)
def test_what_the_provider_has_run_is_part_of_one_reply(tool):
    items = [TASK, *([THOUGHT, *HOSTED[tool]] * 8), call(), output()]
    _, step = entries(RESPONSES, items)
    assert [one.tool for one in step.attempts] == ["read"]
    assert [at for at in range(len(items)) if RESPONSES.starts_reply(items, at)] == [1]


def test_a_shell_that_the_client_runs_makes_a_step():
    assert entries(RESPONSES, [TASK, SHELL, RAN, DONE])[-1].step == 2


def test_programs_and_toolsets_leave_the_hashes_as_they_were():
    def hashes(dialect, *items):
        return [(one.link, one.mark, one.outcome) for one in entries(dialect, [TASK, *items])]

    assert hashes(RESPONSES, PROGRAM, call(), output()) == hashes(RESPONSES, call(), output())
    member = use(toolset_name="browser")
    assert hashes(MESSAGES, member, result(status="failed")) == hashes(MESSAGES, use(), result())


def test_a_rule_can_name_a_toolset():
    rules = ToolSettings(deny=["browser.*"])
    for reply, is_denied in ((use(toolset_name="browser"), True), (use(), False)):
        (made,) = MESSAGES.replies(reply)[0].calls
        assert bool(rules.refusal(made, made.tool)) == is_denied


@pytest.mark.parametrize("status", ["failed", "completed"])
def test_a_failed_status_is_a_failure(status):
    for dialect, step in (
        (MESSAGES, [use(), result(status=status)]),
        (RESPONSES, [call(), output(status=status)]),
    ):
        (attempt,) = entries(dialect, step)[-1].attempts
        assert bool(attempt.result.failure) == (status == "failed")
