"""SIMD machines: narrow processors on a fixed network, driven by a front end."""

from __future__ import annotations

from collections.abc import Mapping
from math import ceil, log2
from typing import ClassVar

from cm_sim.costs.layout import ceil_divide, lg
from cm_sim.costs.models.base import SLOWER, Model, Parameter, Term, term
from cm_sim.costs.plan import Exchange, Local, word_bits
from cm_sim.costs.units import RATIO, SIZE, TIME, TIME_PER_BYTE


def mesh_shape(processors: int) -> tuple[int, int]:
    """Rows and columns of the mesh that holds `processors`. The columns are a power of two."""
    columns = 1 << ceil_divide(lg(processors), 2)
    return ceil_divide(processors, columns), columns


class Simd(Model):
    """What the hypercube and the mesh share. Combining overlaps with the transfer of a round."""

    parameters: ClassVar[Mapping[str, Parameter]] = {
        "issue": Parameter(TIME, "fixed cost of an instruction, whatever the VP ratio"),
        "datapath": Parameter(SIZE, "bits that a processor handles in one cycle"),
        "cycle": Parameter(TIME, "one operation on one datapath's worth of an integer"),
        "float": Parameter(TIME, "one float32 add or multiply for one virtual processor"),
        "double": Parameter(RATIO, "float64 time over float32 time"),
        **SLOWER,
        "front_end": Parameter(TIME, "one operation of the front end"),
        "latency": Parameter(TIME, "fixed cost of a round between neighbours"),
        "link": Parameter(TIME_PER_BYTE, "one byte from every processor to a neighbour"),
        "router": Parameter(TIME_PER_BYTE, "one byte from every processor to any other; else by links", True),
        "regular": Parameter(TIME_PER_BYTE, "the same in a regular pattern; else by router", True),
        "combining": Parameter(
            RATIO, "messages to one place that the router merges at once; else none", True
        ),
        "bus": Parameter(TIME_PER_BYTE, "one byte between front end and processors; else by links", True),
    }

    def diameter(self, span: int) -> int:
        """The most links between two of `span` processors."""
        raise NotImplementedError

    def shift_rounds(self, span: int, distance: int) -> int:
        """Links crossed to move `distance` processors along a ring of `span`."""
        raise NotImplementedError

    def sort_rounds(self, span: int) -> int:
        """Links crossed by the compare-exchange stages of Batcher's bitonic sort."""
        raise NotImplementedError

    def load(self, exchange: Exchange) -> int:
        merged = self.constants.get("combining", 1)
        if merged <= 1:
            return super().load(exchange)
        levels = ceil(log2(exchange.fan_in) / log2(merged))
        return min(super().load(exchange), exchange.words + levels)

    def _carrier(self, exchange: Exchange) -> str:
        choices = {
            "broadcast": ("bus",),
            "transfer": ("bus",),
            "get": ("router",),
            "send": ("router",),
            "view": ("regular", "router"),
        }
        return next((name for name in choices.get(exchange.pattern, ()) if name in self.constants), "link")

    def rounds(self, exchange: Exchange) -> int:
        if self._carrier(exchange) == "bus":
            return 1
        diameter = self.diameter(exchange.span)
        match exchange.pattern:
            case "shift":
                return min(self.shift_rounds(exchange.span, exchange.distance), diameter)
            case "sort":
                return self.sort_rounds(exchange.span)
            case "get":
                return 2 * diameter
            case "transfer":
                return min(1, diameter)
        return diameter

    def compute(self, local: Local) -> list[Term]:
        if local.front_end:
            return [term("front_end", **local.factors)]
        bits = word_bits(local.word)
        if local.word.startswith("float") and local.kind not in ("move", "logic"):
            each = term("float", *(["double"] if bits > 32 else []), *local.slower, **local.factors)
        else:
            cycles = ceil(bits / (8 * self.constants["datapath"]))
            if local.slower or local.kind == "multiply":
                cycles *= cycles  # long multiplication, a datapath's worth at a time
            each = term("cycle", *local.slower, **local.factors, cycles_a_word=cycles)
        # The front end steps through serial axes itself, and issues an instruction for each position.
        return [term("issue", passes=local.passes, serial_positions=local.serial), each]

    def communicate(self, exchange: Exchange) -> list[Term]:
        carrier, rounds = self._carrier(exchange), self.rounds(exchange)
        payload = {"words": self.load(exchange), "bytes_a_word": exchange.word_bytes}
        if carrier == "link":
            return [term("latency", rounds=rounds), term("link", rounds=rounds, **payload)]
        return [term(carrier, trips=2 if exchange.pattern == "get" else 1, **payload)]


class Hypercube(Simd):
    """A SIMD machine on a binary hypercube: a collective crosses each dimension once."""

    name = "hypercube"

    def diameter(self, span: int) -> int:
        return lg(span)

    def shift_rounds(self, span: int, distance: int) -> int:
        # In Gray-code order, neighbours are one link apart and any other power of two is two.
        return 2 * distance.bit_count() - distance % 2

    def sort_rounds(self, span: int) -> int:
        return lg(span) * (lg(span) + 1) // 2


class Mesh(Simd):
    """A SIMD machine on a 2-D mesh: a collective runs along the rows and then a column."""

    name = "mesh"

    def diameter(self, span: int) -> int:
        rows, columns = mesh_shape(span)
        return rows - 1 + columns - 1

    def shift_rounds(self, span: int, distance: int) -> int:
        return sum(divmod(distance, mesh_shape(span)[1]))

    def sort_rounds(self, span: int) -> int:
        # With address bits given to rows and columns in turn, bit b joins processors 2^(b // 2) links apart.
        return sum((lg(span) - bit) << (bit // 2) for bit in range(lg(span)))

    def rounds(self, exchange: Exchange) -> int:
        rows, columns = mesh_shape(exchange.span)
        if exchange.pattern == "scan" and rows > 1:
            return self.diameter(exchange.span) + columns - 1  # the rows' offsets travel back along them
        return super().rounds(exchange)
