"""Takes denied tools out of a Messages request, whose toolsets each stand for many tools."""

from collections.abc import Callable

from loopwarden.dialects.bodies import Json, as_object, as_objects, as_text
from loopwarden.dialects.hiding import with_tools, without_fields

MEMBERS = {
    "browser": (
        "close_tab double_click file_upload find form_input get_page_text hold_key hover "
        "javascript_exec key left_click left_click_drag left_mouse_down left_mouse_up "
        "list_tabs middle_click mouse_move navigate new_tab read_console read_network "
        "read_page right_click screenshot scroll scroll_to switch_tab triple_click type wait "
        "zoom "
    ),
    "computer": (
        "cursor_position double_click hold_key key left_click left_click_drag left_mouse_down "
        "left_mouse_up middle_click mouse_move right_click screenshot scroll triple_click type "
        "wait zoom "
    ),
}
"""The tools of each toolset that a client runs. A request does not list them."""


def without_tools(body: Json, is_denied: Callable[[str], bool]) -> Json:
    tools = as_objects(body.get("tools"))
    kept = [left for tool in tools if (left := _what_is_left(tool, is_denied))]
    body = with_tools(body, kept)
    choice = as_object(body.get("tool_choice"))
    if choice.get("type") == "tool" and is_denied(as_text(choice.get("name"))):
        body = {**body, "tool_choice": without_fields(choice, "name") | {"type": "auto"}}
    # Every server must have its toolset.
    if unused := _servers(tools) - _servers(kept):
        servers = as_objects(body.get("mcp_servers"))
        servers = [one for one in servers if as_text(one.get("name")) not in unused]
        body = {**body, "mcp_servers": servers} if servers else without_fields(body, "mcp_servers")
    return body


def _servers(tools: list[Json]) -> set[str]:
    return {as_text(tool["mcp_server_name"]) for tool in tools if "mcp_server_name" in tool}


def _what_is_left(tool: Json, is_denied: Callable[[str], bool]) -> Json | None:
    family, is_toolset, _ = as_text(tool.get("type")).partition("_toolset")
    if not is_toolset:
        return None if is_denied(as_text(tool.get("name"))) else tool
    if family == "mcp":
        return _of_a_server(tool, is_denied)
    names = ["*", *MEMBERS.get(family, "").split(), *as_object(tool.get("configs"))]
    return None if all(is_denied(f"{family}.{name}") for name in names) else tool


def _of_a_server(toolset: Json, is_denied: Callable[[str], bool]) -> Json | None:
    """Switch off what is denied. The provider runs these tools, so a veto would come too late."""
    server = as_text(toolset.get("mcp_server_name"))
    default, configs = as_object(toolset.get("default_config")), as_object(toolset.get("configs"))
    names = [*configs, *(as_text(one.get("name")) for one in as_objects(toolset.get("tools")))]
    denied = {name for name in names if is_denied(f"{server}.{name}")}
    denies_the_rest = is_denied(f"{server}.*")
    if not (denied or denies_the_rest):
        return toolset
    if denies_the_rest and denied.issuperset(names):
        return None
    switched = {}
    for name in names:
        config = as_object(configs.get(name))
        was_enabled = (default | config).get("enabled") is not False
        switched[name] = config | {"enabled": was_enabled and name not in denied}
    rest = {"default_config": default | {"enabled": False}} if denies_the_rest else {}
    return {**toolset, "configs": switched, **rest}
