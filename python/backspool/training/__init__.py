"""Training runs. No framework is imported until a value needs it."""

from backspool.training.packing import Population
from backspool.training.rng import RngState
from backspool.training.run import Run

__all__ = ["Population", "RngState", "Run"]
