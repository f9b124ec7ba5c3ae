"""Results in the form that any JSON reader takes."""

import json
import math
from typing import Any


def as_json(value: Any, indent: int = 2) -> str:
    """Return a result as JSON text, with null for what is not finite."""
    return json.dumps(jsonable(value), indent=indent)


def jsonable(value: Any) -> Any:
    """Return plain lists, dictionaries and numbers. NaN and infinities become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
