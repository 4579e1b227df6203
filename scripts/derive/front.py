"""The rules for the layers, functions and adapters."""

from derivation import Derivation

DERIVATIONS: list[Derivation] = []
