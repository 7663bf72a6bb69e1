"""The simulation designs of the two source papers, and Chong and Jun's study."""

from plsformula.analysis.measures import Confusion, confusion
from plsformula.simulation.designs import make_data, make_near_copies, plot_eigenvalues
from plsformula.simulation.published import paper_cases, published
from plsformula.simulation.results import Study
from plsformula.simulation.study import run_study

__all__ = [
    "Confusion",
    "Study",
    "confusion",
    "make_data",
    "make_near_copies",
    "paper_cases",
    "plot_eigenvalues",
    "published",
    "run_study",
]
