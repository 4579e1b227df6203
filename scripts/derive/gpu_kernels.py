"""The rules for the GPU kernels, from CubeCL 0.10 to 0.11."""

from derivation import Derivation

DERIVATIONS: list[Derivation] = []
