"""Refitting a calibration's weighted candidates to all the rows, and adding them up as one model.

Each *member* is linear in its preprocessed channels, in any other columns, and in the products of
its scores. So their weighted mean is a `LinearModel` whose derived columns are those preprocessed
spectra and products. It predicts and is saved like any other, and holds no training row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from plsformula.methods.calibration.candidates import Candidate
from plsformula.methods.calibration.curvature import fit_curved
from plsformula.methods.calibration.recipes import Recipe, Spectra
from plsformula.numerics.arrays.basis_expansion import BasisExpansion, Preprocessed, ScoreProducts
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.scaling import ScaledData
from plsformula.numerics.types import Floats, Ints


class Products(NamedTuple):
    """The products of a model's scores, with their coefficients (q, k) and their means (k,)."""

    function: ScoreProducts
    coef: Floats
    mean: Floats


@dataclass(frozen=True, eq=False)
class Member:
    """A candidate with its weight, fitted to all the rows.

    Attributes
    ----------
    candidate : Candidate
    weight : float
    responses : slice
        The columns of the response that it predicts.
    linear : LinearModel
        Its coefficients of the columns after its recipe, and of any covariates.
    products : Products or None
        The products of its scores, which read the columns before the recipe.
    """

    candidate: Candidate
    weight: float
    responses: slice
    linear: LinearModel
    products: Products | None = None


def refit(
    raw: Spectra, candidates: Sequence[Candidate], weights: Floats, responses: slice
) -> list[Member]:
    """Fit the candidates that have a weight to all the rows. The heaviest is listed first."""
    used = np.flatnonzero(weights).tolist()
    members = []
    for recipe in dict.fromkeys(candidates[k].variant.recipe for k in used):
        spectra = raw.preprocessed(recipe)
        assert spectra is not None
        train = spectra.sample.without_folds.whole()
        for k in used:
            if candidates[k].variant.recipe == recipe:
                linear, products = _fit(spectra, train, candidates[k])
                members.append(Member(candidates[k], weights[k], responses, linear, products))
    return sorted(members, key=lambda member: -member.weight)


def _fit(
    spectra: Spectra, train: ScaledData, candidate: Candidate
) -> tuple[LinearModel, Products | None]:
    """Return a candidate's linear part, and the products of its scores if it is curved."""
    all_columns = np.arange(len(train.x))
    if candidate.penalty is None:
        return train.linear(all_columns, candidate.coef(spectra, train, None)), None

    penalties = np.array([candidate.penalty])
    curved = fit_curved(spectra, candidate.variant, candidate.ncomp, train, None, penalties)
    score_coef, covariate_coef = np.split(curved.linear_coef[0], [len(curved.to_scores)], axis=1)
    linear = replace(
        train.linear(all_columns[:0], score_coef[:, :0]),
        coef=score_coef @ curved.to_scores,
        covariate_coef=None if train.adjustment is None else covariate_coef,
    )

    other_columns = np.setdiff1d(np.flatnonzero(train.varies), spectra.channels)
    parts = [
        Preprocessed(spectra.channels.tolist(), candidate.variant.recipe),
        Preprocessed(other_columns.tolist(), ()),
    ]
    order = np.append(spectra.channels, other_columns)
    function = ScoreProducts(
        parts=[part for part in parts if part.inputs],
        centre=linear.x_mean[order],
        rotations=curved.to_scores[: curved.n_multiplied, order],
    )
    return linear, Products(function, curved.product_coef[0], curved.product_mean)


def add_up(members: Sequence[Member], null_model: LinearModel, channels: Ints) -> LinearModel:
    """Return the members' weighted mean, given the model of the raw columns without any of them."""
    q = len(null_model.y_mean)

    def weighted(member: Member, coef: Floats) -> Floats:
        """Return a member's share of the coefficients of all the responses."""
        share = np.zeros((q, coef.shape[1]))
        share[member.responses] = member.weight * coef
        return share

    coef = np.zeros_like(null_model.coef)
    by_recipe: dict[Recipe, BasisExpansion] = {}
    products = []
    for number, member in enumerate(members, start=1):
        recipe = member.candidate.variant.recipe
        member_coef = weighted(member, member.linear.coef)
        if recipe and member_coef.any():
            # Members with one recipe share its columns.
            earlier_coef = by_recipe[recipe].coef if recipe in by_recipe else 0.0
            by_recipe[recipe] = BasisExpansion(
                functions=[Preprocessed(channels.tolist(), recipe)],
                coef=earlier_coef + member_coef[:, channels],
                mean=member.linear.x_mean[channels],
            )
            member_coef[:, channels] = 0.0
        coef += member_coef
        if member.products is not None:
            function, product_coef, product_mean = member.products
            labelled = replace(function, label=f"m{number}")
            products.append(
                BasisExpansion([labelled], weighted(member, product_coef), product_mean)
            )

    covariate_coefs = [
        weighted(member, member.linear.covariate_coef)
        for member in members
        if member.linear.covariate_coef is not None
    ]
    return replace(
        null_model,
        coef=coef,
        covariate_coef=np.sum(covariate_coefs, axis=0) if covariate_coefs else None,
        expansion=BasisExpansion.joined([*by_recipe.values(), *products]),
    )
