"""Keeps one key from what another has stored at a provider, where both use our account there."""

from loopwarden.dialects.errors import NotStored, Overloaded
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.store import StoreError


async def check_owner(chains: Chains, owner: str, names: list[str]) -> None:
    """Raises unless this key has made each of these ids."""
    for name in names:
        try:
            link = await chains.get(owner, name)
        except StoreError:
            raise Overloaded("The ledger is down, so access cannot be checked.") from None
        if link is None:
            raise NotStored("This key has made no stored response or item with that id.")
