"""The cost models. Defining a subclass of `Model` with a `name` adds it to `MODELS`."""

from cm_sim.costs.models import messages, shared_memory, simd
from cm_sim.costs.models.base import MODELS, Charge, Model, Parameter, Term, term

__all__ = ["MODELS", "Charge", "Model", "Parameter", "Term", "messages", "shared_memory", "simd", "term"]
