"""A client of the operators' API."""

import json
import os
from typing import Annotated, Any
from urllib.parse import quote

import typer

from loopwarden.cli.support import checked_url, fail, run_async
from loopwarden.config.access import CHALLENGE
from loopwarden.trajectory.text import excerpt

View = dict[str, Any]

LOCAL = "http://127.0.0.1:4101"
TOKEN = "LOOPWARDEN_ADMIN_TOKEN"
"""It is no option, because other users can read a command line."""

TIMEOUT_S = 30

AdminUrl = Annotated[
    str | None,
    typer.Option(
        envvar="LOOPWARDEN_ADMIN_URL",
        metavar="URL",
        help=f"The operators' port, by default {LOCAL}. The token comes from {TOKEN}.",
    ),
]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="The run's id, or its name.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the API's answer.")]
Message = Annotated[str | None, typer.Option("--message", "-m", help="Your own words.")]


def call_api(
    url: str | None,
    *path: str,
    query: View | None = None,
    body: View | None = None,
    timeout_s: float = TIMEOUT_S,
) -> View:
    """Call the operators' API, with POST if there is a body. Any failure ends the command."""
    if url and "#token=" in url:
        fail(f"--admin-url takes a sign-in link up to its `#`. Put the token in {TOKEN}.")
    base = (checked_url(url, "--admin-url") or LOCAL).rstrip("/")
    token = os.environ.get(TOKEN, "").strip()
    if not (token and token.isprintable()):
        fail(f"Set {TOKEN} to your token. In a sign-in link, it follows `#token=`.")
    if any(part in ("", ".", "..") for part in path):
        fail("That is not an id.")
    target = "/".join([base, "api", *(quote(os.fsencode(part), safe="") for part in path)])
    given = {name: value for name, value in (query or {}).items() if value is not None}
    status, raw = run_async(_send(base, target, token, given, body, timeout_s))
    try:
        answer: View = json.loads(raw)
        if status != 200 or not isinstance(answer, dict):
            fail(f"{excerpt(answer['error']['message'], 1000)} (status {status})")
    except (ValueError, LookupError, TypeError):
        fail(f"{base} does not answer as the operators' port does. (status {status})")
    return answer


async def _send(
    base: str, target: str, token: str, query: View, body: View | None, timeout_s: float
) -> tuple[int, bytes]:
    import aiohttp

    try:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=timeout_s)) as http:
            # The agents' port would pass the token on to the provider, as if it were a key.
            async with http.get(f"{base}/api/session", allow_redirects=False) as reply:
                if reply.headers.get("WWW-Authenticate") != CHALLENGE:
                    return reply.status, b""
            async with http.request(
                "GET" if body is None else "POST",
                target,
                params=query,
                json=body,
                headers={"Authorization": f"Bearer {token}"},
                allow_redirects=False,
            ) as reply:
                return reply.status, await reply.read()
    except (aiohttp.ClientError, OSError) as error:
        fail(f"No answer from {base} ({type(error).__name__}). Check --admin-url.")
