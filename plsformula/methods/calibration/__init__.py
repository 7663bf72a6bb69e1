"""A calibration of spectra: PLS that chooses its own preprocessing, regions and curvature.

Many *candidate* PLS models are cross-validated on the same folds, and the calibration is a weighted
mean of the best of them.

- `recipes` lists the ways to preprocess a spectrum, and applies one to a sample.
- `candidates` cross-validates a PLS model of one recipe, on all the spectrum or on its regions.
- `curvature` adds the products of such a model's scores.
- `search` decides which candidates are tried, and `stacking` weighs them.
- `procedure` runs those steps, and `assembly` joins the weighted models into one.
"""
