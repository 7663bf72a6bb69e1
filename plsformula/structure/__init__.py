"""How the rows of a table depend on each other: in groups, as replicates, or in time.

`search.find_structure` gathers the candidates and judges each by the tests in `correlation`. Its
result, a `Structure`, is what folds, permutations, standard errors and the drivers all follow.
"""
