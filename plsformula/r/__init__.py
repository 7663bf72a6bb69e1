"""R, through rpy2. Importing this does not start R."""

from plsformula.r.agreement import Agreement
from plsformula.r.datasets import dataset

__all__ = ["Agreement", "dataset"]
