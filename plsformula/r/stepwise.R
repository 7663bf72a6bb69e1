# Stepwise regression for stepwise.py, with every test made by R's add1, drop1 or glm.
#
# A move is a term's number if the term enters, and minus that number if it leaves. The three
# searches, whose names end in stepwise_answers, take these arguments after any of their own:
#
#   blocks, new     a matrix for each term, of the training rows and of the rows to predict
#   y               the response
#   forced          the terms that are always in the model
#   marginal_pairs  a row for each interaction and a term marginal to it, such as a:b and a
#   alpha_enter     the significance level at which a term enters
#   alpha_remove    the significance level above which a term leaves
#   penalty         0 to search by those levels, 2 for AIC, or log(n) for BIC
#   direction       "both", "forward" or "backward"
#   our_moves       plsformula's move at each step, which is made only if it ties with the best
#
# All return `steps`, with a row for each step: the move, the test statistic, its p-value, its
# degrees of freedom, and the R-squared or the deviance after it.

# A search that cycles is stopped after this many steps for each term.
MAX_STEPS_PER_TERM <- 20
# add1 refits once for each term, so it is given only this many of the single-column terms.
SHORTLIST_SIZE <- 10

# What the searches share ------------------------------------------------------------------------

# Return the call y ~ 1 + a + b + ... for some terms' names.
additive_formula <- function(labels) {
  right_side <- Reduce(function(a, b) call("+", a, b), lapply(labels, as.name), 1)
  call("~", quote(y), right_side)
}

# Return the terms that may be `leaving` and `entering`. By the principle of marginality, an
# interaction is in the model only together with the terms marginal to it.
movable_terms <- function(n_terms, active, forced, marginal_pairs, direction) {
  interaction <- marginal_pairs[, 1]
  marginal <- marginal_pairs[, 2]
  needed_by_interaction <- marginal[interaction %in% active]
  lacks_marginal_term <- interaction[!marginal %in% active]
  leaving <- setdiff(active, c(forced, needed_by_interaction))
  entering <- setdiff(seq_len(n_terms), c(active, lacks_marginal_term))
  list(
    leaving = if (direction == "forward") integer(0) else leaving,
    entering = if (direction == "backward") integer(0) else entering
  )
}

# Return plsformula's move after `n_steps` steps, or 0 if its search had ended by then.
our_next_move <- function(our_moves, n_steps) {
  if (n_steps < length(our_moves)) our_moves[n_steps + 1] else 0
}

apply_move <- function(active, move) {
  if (move > 0) c(active, move) else setdiff(active, -move)
}

# Return a search's steps, its last fit's coefficients with their tests, and its linear predictor
# for the `new` rows. The coefficients follow the intercept, with their terms in the `order` given.
final_answers <- function(fit, steps, active, new) {
  coef <- stats::coef(fit)
  is_estimable <- !is.na(coef)
  tests <- suppressWarnings(stats::coef(summary(fit)))  # summary warns of an exact fit.
  p <- replace(coef, is_estimable, tests[, 4])
  coef[!is_estimable] <- 0
  new_x <- cbind(rep(1, nrow(new[[1]])), do.call(cbind, new[active]))
  list(steps = steps, order = active, coef = coef, p = p, predicted = new_x %*% coef)
}

# Least squares ----------------------------------------------------------------------------------

stepwise_answers <- function(blocks, y, new, forced, marginal_pairs, alpha_enter, alpha_remove,
                             penalty, direction, our_moves) {
  names(blocks) <- paste0("t", seq_along(blocks))
  active <- if (direction == "backward") seq_along(blocks) else forced
  steps <- matrix(0, 0, 5)
  repeat {
    fit <- fit_lm(blocks, y, active)
    if (nrow(steps) > 0) steps[nrow(steps), 5] <- 1 - stats::deviance(fit) / sum((y - mean(y))^2)
    movable <- movable_terms(length(blocks), active, forced, marginal_pairs, direction)
    our_move <- our_next_move(our_moves, nrow(steps))
    step <- next_lm_step(fit, blocks, movable, alpha_enter, alpha_remove, penalty, our_move)
    if (is.null(step) || nrow(steps) > MAX_STEPS_PER_TERM * length(blocks)) break
    steps <- rbind(steps, c(step, NA))
    active <- apply_move(active, step[1])
  }
  final_answers(fit, steps, active, new)
}

# Fit the `active` terms. The call's data hold all the terms, since add1 looks for them there.
fit_lm <- function(blocks, y, active) {
  frame <- c(list(y = y), lapply(blocks, drop))
  eval(call("lm", additive_formula(names(blocks)[active]), data = quote(frame)))
}

# Return c(move, F, p, df) for the next step, or NULL to stop.
next_lm_step <- function(fit, blocks, movable, alpha_enter, alpha_remove, penalty, our_move) {
  total_squares <- sum(scale(fit$model$y, scale = FALSE)^2)
  is_exact <- stats::deviance(fit) <= 1e-14 * total_squares
  entering <- if (is_exact) integer(0) else movable$entering
  # Both functions warn that selection is meaningless on a nearly exact fit.
  drops <- suppressWarnings(f_tests_to_drop(fit, blocks, movable$leaving, penalty))
  adds <- suppressWarnings(f_tests_to_add(fit, blocks, entering, penalty, our_move))
  rounding <- 1e-12 * stats::deviance(fit) + 1e-20 * total_squares

  if (penalty > 0) {
    tests <- rbind(drops, adds)
    tests[tests[, "df"] == 0, "aic_change"] <- -Inf  # A redundant term leaves first.
    if (any(tests[, "aic_change"] < 0)) {
      return(break_tie(tests, which.min(tests[, "aic_change"]), our_move, rounding))
    }
  } else if (any(drops[, "log_p"] > log(alpha_remove))) {
    return(break_tie(drops, which.max(drops[, "log_p"]), our_move, rounding))
  } else if (any(adds[, "log_p"] <= log(alpha_enter))) {
    return(break_tie(adds, which.min(adds[, "log_p"]), our_move, rounding))
  }
  NULL
}

# The result of f_tests when there are no moves to test.
NO_F_TESTS <- matrix(
  0, 0, 7,
  dimnames = list(NULL, c("move", "f", "log_p", "aic_change", "df", "df_resid", "squares"))
)

# Turn a table from add1 or drop1, whose first row is the current model, into a row for each move.
f_tests <- function(table, moves, df_resid) {
  f <- table$`F value`[-1]
  df <- table$Df[-1]
  # On the log scale, p-values too small to represent can still be ranked.
  log_p <- stats::pf(f, df, df_resid, lower.tail = FALSE, log.p = TRUE)
  log_p[df == 0] <- 0
  cbind(
    move = moves, f = f, log_p = log_p, aic_change = table$AIC[-1] - table$AIC[1],
    df = df, df_resid = df_resid, squares = table$`Sum of Sq`[-1]
  )
}

f_tests_to_drop <- function(fit, blocks, leaving, penalty) {
  if (length(leaving) == 0) return(NO_F_TESTS)
  table <- stats::drop1(fit, names(blocks)[leaving], test = "F", k = penalty)
  f_tests(table, -leaving, fit$df.residual)
}

f_tests_to_add <- function(fit, blocks, entering, penalty, our_move) {
  if (length(entering) == 0) return(NO_F_TESTS)
  entering <- union(shortlist(fit, blocks, entering), intersect(entering, our_move))
  table <- stats::add1(fit, names(blocks)[entering], test = "F", k = penalty)
  tests <- f_tests(table, entering, fit$df.residual - table$Df[-1])
  tests[tests[, "df"] > 0 & tests[, "df_resid"] > 0, , drop = FALSE]
}

# Return the terms worth testing for entry: all that have several columns, and the single columns
# that would reduce the residual sum of squares most.
shortlist <- function(fit, blocks, entering) {
  single <- entering[vapply(blocks[entering], ncol, 0) == 1]
  if (length(single) <= SHORTLIST_SIZE) return(entering)
  x <- do.call(cbind, blocks[single])
  x_residuals <- qr.resid(fit$qr, x)
  x_squares <- colSums(x_residuals^2)
  reduction <- drop(crossprod(x_residuals, stats::residuals(fit)))^2 / x_squares
  reduction[x_squares <= 1e-14 * colSums(x^2)] <- 0  # The model already spans these columns.
  best <- single[order(-reduction)[1:SHORTLIST_SIZE]]
  sort(c(setdiff(entering, single), best))
}

# Return c(move, F, p, df) for our move if it ties with the row `best` of the `tests`, and
# otherwise for that row. Moves tie if they go the same way, with the same degrees of freedom and,
# up to rounding error, the same sum of squares.
break_tie <- function(tests, best, our_move, rounding) {
  tolerance <- 1e-8 * abs(tests[best, "squares"]) + rounding
  is_tied <- sign(tests[, "move"]) == sign(tests[best, "move"]) &
    tests[, "df"] == tests[best, "df"] &
    abs(tests[, "squares"] - tests[best, "squares"]) <= tolerance
  ours <- which(is_tied & tests[, "move"] == our_move)
  chosen <- tests[if (length(ours) > 0) ours[1] else best, ]
  unname(c(chosen["move"], chosen["f"], exp(chosen["log_p"]), chosen["df"]))
}

# Logistic and Poisson regression ----------------------------------------------------------------

# The predictions leave out the `offset`.
glm_stepwise_answers <- function(family, offset, blocks, y, new, ...) {
  names(blocks) <- paste0("t", seq_along(blocks))
  fit_terms <- function(terms) fit_glm(blocks, y, terms, family, offset)
  found <- likelihood_search(fit_terms, length(blocks), ...)
  answers <- final_answers(found$fit, found$steps, found$active, new)
  c(answers, list(ratio_p = likelihood_ratio_p_values(found$fit)))
}

# Search by likelihood-ratio tests, and return the last `fit`, the `steps` and the `active` terms.
# There is no shortlist: every term that may move is fitted, by the function `fit_terms`.
likelihood_search <- function(fit_terms, n_terms, forced, marginal_pairs, alpha_enter, alpha_remove,
                              penalty, direction, our_moves) {
  active <- if (direction == "backward") seq_len(n_terms) else forced
  steps <- matrix(0, 0, 5)
  # glm warns of separation, which stepwise.py reports for itself.
  suppressWarnings(repeat {
    fit <- fit_terms(active)
    if (nrow(steps) > 0) steps[nrow(steps), 5] <- stats::deviance(fit)
    movable <- movable_terms(n_terms, active, forced, marginal_pairs, direction)
    our_move <- our_next_move(our_moves, nrow(steps))
    test <- function(move) {
      moved <- fit_terms(apply_move(active, move))
      if (move > 0) likelihood_ratio_test(fit, moved) else likelihood_ratio_test(moved, fit)
    }
    step <- next_glm_step(fit, test, movable, alpha_enter, alpha_remove, penalty, our_move)
    if (is.null(step) || nrow(steps) > MAX_STEPS_PER_TERM * n_terms) break
    steps <- rbind(steps, c(step, NA))
    active <- apply_move(active, step[1])
  })
  list(fit = fit, steps = steps, active = active)
}

# As fit_lm, by a glm that is run to a much tighter tolerance than the default.
fit_glm <- function(blocks, y, active, family, offset) {
  frame <- c(list(y = y, known = offset), lapply(blocks, drop))
  glm_family <- if (family == "poisson") "quasipoisson" else family
  eval(call("glm", additive_formula(names(blocks)[active]), family = glm_family,
            data = quote(frame), offset = quote(known),
            control = list(epsilon = 1e-13, maxit = 200)))
}

# Return c(statistic, df) for two nested fits. Overdispersion in the larger scales the statistic.
likelihood_ratio_test <- function(smaller, larger) {
  dispersion <- if (inherits(larger, "glm")) max(summary(larger)$dispersion, 1, na.rm = TRUE) else 1
  change <- max(stats::deviance(smaller) - stats::deviance(larger), 0)
  c(change / dispersion, larger$rank - smaller$rank)
}

# Return c(move, likelihood-ratio statistic, p, df) for the next step, or NULL to stop.
next_glm_step <- function(fit, test, movable, alpha_enter, alpha_remove, penalty, our_move) {
  can_improve <- stats::deviance(fit) > 1e-6
  entering <- if (can_improve) movable$entering else integer(0)
  drops <- likelihood_ratio_tests(test, -movable$leaving, penalty)
  adds <- likelihood_ratio_tests(test, entering, penalty)
  worst_inside <- max(drops[, "score"], -Inf)
  best_outside <- min(adds[, "score"], Inf)
  if (penalty > 0) {
    leaves <- worst_inside > 0
    enters <- best_outside < -max(worst_inside, 0)  # It must gain more than a removal would.
  } else {
    leaves <- worst_inside > log(alpha_remove)
    enters <- !leaves && best_outside < log(alpha_enter)
  }
  if (!leaves && !enters) return(NULL)

  tests <- if (enters) adds else drops
  best_score <- if (enters) best_outside else worst_inside
  # The second condition finds a redundant term, whose score is infinite.
  tied <- which(abs(tests[, "score"] - best_score) <= 1e-6 | tests[, "score"] == worst_inside)
  ours <- tied[tests[tied, "move"] == our_move]
  chosen <- if (length(ours) > 0) ours[1] else tied[1]
  unname(tests[chosen, c("move", "statistic", "p", "df")])
}

# Test each move by `test`. The lower a term's `score`, the more it belongs in the model:
# the score is its log p-value or, with a `penalty`, what it adds to the information criterion.
likelihood_ratio_tests <- function(test, moves, penalty) {
  if (length(moves) == 0) {
    return(matrix(0, 0, 5, dimnames = list(NULL, c("move", "statistic", "p", "df", "score"))))
  }
  tests <- vapply(moves, test, numeric(2))
  statistic <- tests[1, ]
  df <- tests[2, ]
  log_p <- stats::pchisq(statistic, df, lower.tail = FALSE, log.p = TRUE)
  score <- if (penalty > 0) penalty * df - statistic else log_p
  score <- ifelse(df > 0, score, Inf)
  cbind(move = moves, statistic = statistic, p = exp(log_p), df = df, score = score)
}

# Return, for each column of a fit, the p-value of leaving out that column alone.
likelihood_ratio_p_values <- function(fit) {
  x <- stats::model.matrix(fit)
  estimable <- which(!is.na(stats::coef(fit)))
  p_value <- function(column) {
    others <- x[, setdiff(estimable, column), drop = FALSE]
    smaller <- suppressWarnings(
      stats::glm.fit(others, fit$y, family = fit$family, control = fit$control)
    )
    stats::pchisq(smaller$deviance - fit$deviance, 1, lower.tail = FALSE)
  }
  vapply(seq_len(ncol(x)), p_value, 0)
}

# Conditional logistic regression ----------------------------------------------------------------

# The blocks are differences from the other rows of each of the `sets`.
conditional_stepwise_answers <- function(sets, blocks, y, new, ...) {
  to_deviations <- 1 - 1 / stats::ave(y, sets, FUN = length)
  columns_of <- function(terms) do.call(cbind, c(list(matrix(0, length(y), 0)), blocks[terms]))
  fit_terms <- function(terms) fit_clogit(columns_of(terms) * to_deviations, y, sets)
  found <- likelihood_search(fit_terms, length(blocks), ...)

  fit <- found$fit
  x <- columns_of(found$active) * to_deviations
  x[, is.na(fit$coef)] <- 0
  without <- function(j) suppressWarnings(fit_clogit(x[, -j, drop = FALSE], y, sets))$deviance
  ratios <- vapply(seq_len(ncol(x)), without, 0) - fit$deviance
  coef <- replace(fit$coef, is.na(fit$coef), 0)
  log_odds <- drop(x %*% coef) / to_deviations
  excess <- function(intercept) sum(stats::plogis(intercept + log_odds) - y)
  coef <- c(stats::uniroot(excess, c(-1, 1), extendInt = "upX", tol = 1e-13)$root, coef)
  new_x <- cbind(rep(1, nrow(new[[1]])), do.call(cbind, new[found$active]))
  list(
    steps = found$steps, order = found$active, coef = coef, predicted = new_x %*% coef,
    p = c(NA, 2 * stats::pnorm(-abs(fit$coef) / sqrt(diag(fit$covariance)))),
    ratio_p = c(NA, stats::pchisq(ratios, 1, lower.tail = FALSE))
  )
}
