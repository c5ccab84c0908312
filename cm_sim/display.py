"""Fields as text and as HTML."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

from cm_sim.axes import names

if TYPE_CHECKING:
    from cm_sim.fields import Field


def text(x: Field) -> str:
    return f"Field {names(x.axes)} {x.dtype}\n{x.data}"


def html(x: Field) -> str:
    return f"<pre>{escape(text(x))}</pre>"
