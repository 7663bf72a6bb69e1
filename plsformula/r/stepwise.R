# Stepwise regression for stepwise.py, with every test made by R's add1 and drop1.
#
# A move is a term's number if the term enters, and minus that number if it leaves. The two
# searches, stepwise_answers and logistic_stepwise_answers, take the same arguments:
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
# Both return `steps`, with a row for each step: the move, the test statistic, its p-value, its
# degrees of freedom, and the R-squared or the deviance after it.

# A search that cycles is stopped after this many steps for each term.
MAX_STEPS_PER_TERM <- 20
# add1 refits once for each term, so it is given only this many of the single-column terms.
SHORTLIST_SIZE <- 10

# What both searches share -----------------------------------------------------------------------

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

# Logistic regression ----------------------------------------------------------------------------

# Search by likelihood-ratio tests. There is no shortlist: every term that may move is fitted.
logistic_stepwise_answers <- function(blocks, y, new, forced, marginal_pairs, alpha_enter,
                                      alpha_remove, penalty, direction, our_moves) {
  names(blocks) <- paste0("t", seq_along(blocks))
  active <- if (direction == "backward") seq_along(blocks) else forced
  steps <- matrix(0, 0, 5)
  # glm warns of separation, which stepwise.py reports for itself.
  suppressWarnings(repeat {
    fit <- fit_glm(blocks, y, active)
    if (nrow(steps) > 0) steps[nrow(steps), 5] <- stats::deviance(fit)
    movable <- movable_terms(length(blocks), active, forced, marginal_pairs, direction)
    our_move <- our_next_move(our_moves, nrow(steps))
    step <- next_glm_step(fit, blocks, movable, alpha_enter, alpha_remove, penalty, our_move)
    if (is.null(step) || nrow(steps) > MAX_STEPS_PER_TERM * length(blocks)) break
    steps <- rbind(steps, c(step, NA))
    active <- apply_move(active, step[1])
  })
  c(final_answers(fit, steps, active, new), list(ratio_p = likelihood_ratio_p_values(fit)))
}

# As fit_lm, by a logistic regression that is run to a much tighter tolerance than glm's default.
fit_glm <- function(blocks, y, active) {
  frame <- c(list(y = y), lapply(blocks, drop))
  eval(call("glm", additive_formula(names(blocks)[active]), family = quote(binomial),
            data = quote(frame), control = list(epsilon = 1e-13, maxit = 200)))
}

# Return c(move, likelihood-ratio statistic, p, df) for the next step, or NULL to stop.
next_glm_step <- function(fit, blocks, movable, alpha_enter, alpha_remove, penalty, our_move) {
  can_improve <- stats::deviance(fit) > 1e-6
  entering <- if (can_improve) movable$entering else integer(0)
  drops <- likelihood_ratio_tests(stats::drop1, fit, blocks, -movable$leaving, penalty)
  adds <- likelihood_ratio_tests(stats::add1, fit, blocks, entering, penalty)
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

# Test each move by `add1_or_drop1`. The lower a term's `score`, the more it belongs in the model:
# the score is its log p-value or, with a `penalty`, what it adds to the information criterion.
likelihood_ratio_tests <- function(add1_or_drop1, fit, blocks, moves, penalty) {
  if (length(moves) == 0) {
    return(matrix(0, 0, 5, dimnames = list(NULL, c("move", "statistic", "p", "df", "score"))))
  }
  table <- add1_or_drop1(fit, names(blocks)[abs(moves)], test = "LRT")[-1, ]
  log_p <- stats::pchisq(table$LRT, table$Df, lower.tail = FALSE, log.p = TRUE)
  score <- if (penalty > 0) penalty * table$Df - table$LRT else log_p
  score <- ifelse(table$Df > 0, score, Inf)
  cbind(move = moves, statistic = table$LRT, p = exp(log_p), df = table$Df, score = score)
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
