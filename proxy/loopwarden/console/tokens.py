"""Tokens, and the signed sessions that stand for them in a browser."""

import hmac
import secrets

from loopwarden.config.access import ADMIN, ConsoleSettings, TokenSettings
from loopwarden.config.keys import digest


def new_token() -> str:
    return f"lw-{secrets.token_urlsafe(24)}"


class Keyring:
    """Checks tokens, and signs sessions with the admin token so that replicas share them.

    A session includes its own token's digest, and ends when that token is removed or replaced.
    """

    def __init__(self, admin_token: str) -> None:
        self._admin = TokenSettings(name=ADMIN, sha256=digest(admin_token))
        self._secret = admin_token.encode("utf-8", "surrogateescape")

    def by_token(self, token: str, settings: ConsoleSettings) -> TokenSettings | None:
        offered = digest(token)
        known = (self._admin, *settings.tokens) if token else ()
        return next((one for one in known if hmac.compare_digest(one.sha256, offered)), None)

    def by_session(
        self, session: str, settings: ConsoleSettings, now: float
    ) -> TokenSettings | None:
        ends = session.partition(".")[0]
        if not (session.isascii() and ends.isdigit() and len(ends) < 16 and int(ends) > now):
            return None
        known = (self._admin, *settings.tokens)
        return next(
            (one for one in known if hmac.compare_digest(self.session(one, int(ends)), session)),
            None,
        )

    def session(self, token: TokenSettings, ends: int) -> str:
        signed = f"session {token.sha256} {ends}".encode()
        return f"{ends}.{hmac.digest(self._secret, signed, 'sha256').hex()}"
