"""How a halt is spelt, and how it is known again when a client sends it back."""

import json
import re

from loopwarden.trajectory.messages import PREFIX

CODE_STOP = "</code>"

_PREFIXED = re.compile(r"""\s*(?:<code>\s*final_answer\(["'])?""" + re.escape(PREFIX))
_PREFIXED_LINE = re.compile(r"""(?m)^(?:final_answer\(["'])?""" + re.escape(PREFIX))


def as_code(text: str) -> str:
    """The client runs this, so the text is one literal that nothing in it can close or escape."""
    return f"<code>\n{_final_answer(text)}\n{CODE_STOP}"


def is_halt(text: str, message: str = "") -> bool:
    """Whether a reply is a halt. One that is a policy's own `message` has no prefix."""
    if _PREFIXED.match(text):
        return True
    return bool(message) and (text.strip() == message or _final_answer(message) in text)


def holds_halt(text: str, message: str = "") -> bool:
    """Also true of a halt that, in a stream, followed what the model had already said."""
    if _PREFIXED_LINE.search(text) or is_halt(text, message):
        return True
    return bool(message) and text.rstrip().endswith(f"\n{message}")


def _final_answer(text: str) -> str:
    literal = json.dumps(text).replace("<", r"\u003c").replace("`", r"\u0060")
    return f"final_answer({literal})"
