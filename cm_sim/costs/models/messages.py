"""Machines of whole computers that pass messages. Processor 0 acts as the front end."""

from __future__ import annotations

from collections.abc import Mapping
from math import ceil
from typing import ClassVar

from cm_sim.costs.models.base import SLOWER, Model, Parameter, Term, term
from cm_sim.costs.plan import Exchange, Local
from cm_sim.costs.units import TIME, TIME_PER_BYTE


class Nodes(Model):
    """Processors that handle a whole word at a time."""

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "operation": Parameter(TIME, "one move, add or multiply"),
        **SLOWER,
    }

    def compute(self, local: Local) -> list[Term]:
        return [term("operation", *local.slower, **local.factors)]


class Bsp(Nodes):
    """Bulk-synchronous parallel: each round is a superstep, at w + g h + l."""

    name = "bsp"
    parameters: ClassVar[Mapping[str, Parameter]] = {
        **Nodes.parameters,
        "g": Parameter(TIME_PER_BYTE, "one byte of an h-relation"),
        "l": Parameter(TIME, "the barrier that ends a superstep"),
    }

    def communicate(self, exchange: Exchange) -> list[Term]:
        supersteps = self.rounds(exchange)
        return [
            term("g", supersteps=supersteps, words=self.load(exchange), bytes_a_word=exchange.word_bytes),
            term("l", supersteps=supersteps),
        ]


class LogGP(Nodes):
    """LogGP: a message takes L + 2o + (bytes - 1) G, and a processor's messages start max(g, o) apart."""

    name = "loggp"
    parameters: ClassVar[Mapping[str, Parameter]] = {
        **Nodes.parameters,
        "L": Parameter(TIME, "latency of the network"),
        "o": Parameter(TIME, "a processor's time to send or to receive a message"),
        "g": Parameter(TIME, "least gap between one processor's messages"),
        "G": Parameter(TIME_PER_BYTE, "each further byte of a message"),
    }

    def communicate(self, exchange: Exchange) -> list[Term]:
        rounds = self.rounds(exchange)
        scattered = exchange.pattern in ("get", "send", "view", "transfer")
        messages = min(self.load(exchange), exchange.span - 1) if scattered else 1
        further_bytes = max(0, ceil(self.load(exchange) * exchange.word_bytes) - messages)
        gap = "g" if self.constants["g"] >= self.constants["o"] else "o"
        return [
            term("L", rounds=rounds),
            term("o", rounds=rounds, ends=2),
            term(gap, rounds=rounds, further_messages=messages - 1),
            term("G", rounds=rounds, further_bytes=further_bytes),
        ]


class ControlNetwork(LogGP):
    """LogGP beside a control network that broadcasts, reduces and scans a word at a time, as on the CM-5."""

    name = "control-network"
    parameters: ClassVar[Mapping[str, Parameter]] = {
        **LogGP.parameters,
        "broadcast": Parameter(TIME, "one word to every processor"),
        "combine": Parameter(TIME, "a reduction or scan of one integer from each processor"),
        "combine_float": Parameter(TIME, "the same for a float"),
    }

    def _control(self, exchange: Exchange) -> Term | None:
        """The control network's price, if it can do the job and beats a tree of long messages."""
        combine = "combine_float" if exchange.word.startswith("float") else "combine"
        constant = {"broadcast": "broadcast", "reduce": combine, "scan": combine}.get(exchange.pattern)
        if constant is None:
            return None
        control = term(constant, words=exchange.words)
        messages = LogGP(self.constants, self.processors).communicate(exchange)
        return control if self.seconds(control) <= sum(map(self.seconds, messages)) else None

    def rounds(self, exchange: Exchange) -> int:
        return min(1, exchange.span - 1) if self._control(exchange) else super().rounds(exchange)

    def communicate(self, exchange: Exchange) -> list[Term]:
        control = self._control(exchange)
        return [control] if control else super().communicate(exchange)
