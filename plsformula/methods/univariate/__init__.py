"""The tests of one term at a time against the response, behind `Model.univariate`.

- `association` is the test, and works on the residuals that `adjusted` gives.
- `design_effect` allows for groups and time, and `tail_checks` for heavy tails.
- `layouts` chooses between the variances of `class_variances` and of `cluster_variances`.
- `rank_tests` are the alternatives by ranks.
"""
