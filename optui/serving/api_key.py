"""The server's API key. It comes from the environment, and is never stored or shown."""

import os
import re

from optui.errors import OptuiError

VARIABLE = "OPENAI_API_KEY"
PLACEHOLDER = "{api_key}"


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
    # A short key, such as `x`, is also part of other words.
    return re.sub(rf"(?<![A-Za-z0-9]){re.escape(key)}(?![A-Za-z0-9])", PLACEHOLDER, text)
