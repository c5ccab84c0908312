from typing import Any


def program(function: Any) -> Any:
    return function
