"""The search for *drivers*: the terms on which a response depends, given all the other terms.

The method is Bayesian variable selection with a spike-and-slab prior. Its answer is a list of
credible sets, which users see as *findings*. The modules, in the order in which they act:

1. `delays` adds moving averages of lagged columns to the formula's terms.
2. `table` puts the rows in time order, leaves out shutdowns and imputes doubtful cells. It uses
   `centring` for the formula's products and powers.
3. `pilot` estimates the errors (`error_model`, `time_series`, `robustness`) in turn with a greedy
   `search`. That search is among `candidates`: the terms, and `features`, which are their shapes
   and other explanations of the response (`rivals`). `shape_search` draws the shapes from the
   `dictionary` and from `refinement`, at the costs in `shape_prior`. `corners` adds a few more.
4. `posterior` states the regression model, with `prior` and `chow_liu`, and `chain` samples it.
5. `resolution` and `credible_sets` turn the draws into credible sets. `curves` and `findings` give
   each its effect.
6. `confirmation` lowers the probabilities that the assumption of normal errors overstates.

`procedure` uses steps 2 to 4 to select one set of terms, as the other selection methods do, and
`projection` turns the posterior into an equation.
"""
