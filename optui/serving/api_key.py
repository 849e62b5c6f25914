"""The server's API key. It comes from the environment, and is never stored or shown."""

import os
import re

from optui.errors import OptuiError

VARIABLE = "OPENAI_API_KEY"
PLACEHOLDER = "{api_key}"
_UNMISTAKABLE_LENGTH = 12


def api_key() -> str:
    """Empty if there is none."""
    key = os.environ.get(VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise OptuiError(f"${VARIABLE} holds a character that an HTTP header cannot carry. Set it again.")
    return key


def authorization() -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if (key := api_key()) else {}


def without_key(text: str) -> str:
    """Servers print their arguments, and some repeat a wrong key in their answer."""
    key = api_key()
    if not key or key not in text:
        return text
    if len(key) >= _UNMISTAKABLE_LENGTH:
        return text.replace(key, PLACEHOLDER)
    # A short key, such as `test`, is also part of paths and of other words.
    return re.sub(rf"(?<![\w./-]){re.escape(key)}(?![\w/-]|\.\w)", PLACEHOLDER, text)
