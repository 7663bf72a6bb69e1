# Calls to R's own implementations. Each takes plain matrices and returns plain arrays.

versions <- function(packages) {
  found <- lapply(packages, function(name) as.character(utils::packageVersion(name)))
  c(list(R = as.character(getRversion())), stats::setNames(found, packages))
}

# What lm makes of each variable in the `new` rows from some centred covariates, less its constant.
covariate_parts <- function(covariates, variables, new) {
  slopes <- as.matrix(stats::lm.fit(cbind(1, covariates), variables)$coefficients)[-1, , drop = FALSE]
  list(parts = new %*% replace(slopes, is.na(slopes), 0), used = !is.na(slopes[, 1]))
}

inflation_factors <- function(X) diag(chol2inv(qr.R(qr(scale(X), tol = 0)))) * (nrow(X) - 1)

# Held-out figures -----------------------------------------------------------------------------

# The standard error of a mean, where the rows of a cluster may err alike.
error_of_mean <- function(values, clusters) {
  totals <- rowsum(values - mean(values), clusters)
  sqrt(sum(totals^2) * length(totals) / max(length(totals) - 1, 1)) / length(values)
}

error_figures <- function(residuals, about_mean, clusters) {
  squares <- rowMeans(residuals^2)
  rmse <- sqrt(mean(squares))
  list(rmse = rmse, se = if (rmse > 0) error_of_mean(squares, clusters) / (2 * rmse) else 0,
       q2 = 1 - mean(squares) / mean(about_mean^2))
}

# Classes count from 0. The AUC is the Mann-Whitney statistic of each class against the rest.
class_figures <- function(observed, decided, probabilities, scores, clusters) {
  levels <- seq_len(ncol(probabilities)) - 1
  confusion <- unclass(table(factor(observed, levels), factor(decided, levels)))
  auc <- function(level) {
    own <- observed == level
    (mean(rank(scores[, level + 1])[own]) - (sum(own) + 1) / 2) / sum(!own)
  }
  chance <- probabilities[cbind(seq_along(observed), observed + 1)]
  losses <- -log(pmin(pmax(chance, 1e-5), 1 - 1e-5))
  rates <- c(diag(prop.table(confusion, 1)), 1 - diag(prop.table(confusion, 2)))
  list(confusion = confusion, rates = rates, auc = mean(sapply(unique(observed), auc)),
       balanced_accuracy = mean(diag(confusion) / rowSums(confusion), na.rm = TRUE),
       log_loss = mean(losses), log_loss_se = error_of_mean(losses, clusters))
}

# PLS ------------------------------------------------------------------------------------------

# Each column is divided by its standard deviation to the `power`, and by `extra`.
pls_answers <- function(X, Y, new, ncomp, power, extra, scale_y) {
  divisor <- apply(X, 2, stats::sd)^power * extra
  y_divisor <- if (scale_y) apply(Y, 2, stats::sd) else rep(1, ncol(Y))
  # oscorespls is the most accurate, but with several responses it iterates to 1e-8 only.
  fit <- pls::plsr(sweep(Y, 2, y_divisor, "/") ~ X, ncomp = ncomp, scale = divisor,
                   method = if (ncol(Y) == 1) "oscorespls" else "kernelpls")
  y_explained <- colSums(unclass(fit$Yloadings)^2) * colSums(unclass(fit$scores)^2)
  vip <- if (ncol(Y) == 1) {
    plsVarSel::VIP(fit, ncomp)
  } else {  # plsVarSel takes one response, so this pools R's weights by the published formula.
    sqrt(ncol(X) * unclass(fit$loading.weights)^2 %*% y_explained / sum(y_explained))
  }
  list(
    coef = sweep(stats::coef(fit, ncomp = seq_len(ncomp)) / divisor, 2, y_divisor, "*"),
    predicted = sweep(stats::predict(fit, newdata = new), 2, y_divisor, "*"),
    scores = unclass(fit$scores), loadings = unclass(fit$loadings),
    weights = unclass(fit$loading.weights), vip = as.vector(vip),
    x_explained = pls::explvar(fit) / 100,
    y_explained = y_explained / sum(scale(Y, scale = y_divisor)^2)
  )
}

# The Lasso ------------------------------------------------------------------------------------

lars_answers <- function(X, y, new, s, mode) {
  fit <- lars::lars(X, y, type = "lasso", use.Gram = ncol(X) <= 500, max.steps = 50 * min(dim(X)))
  at <- function(type) stats::predict(fit, new, s = s, type = type, mode = mode)
  list(
    path = matrix(fit$beta, ncol = ncol(X)), lambdas = c(fit$lambda, 0),
    actions = unname(unlist(fit$actions)),
    coef = matrix(at("coefficients")$coefficients, nrow = length(s)),
    predicted = matrix(at("fit")$fit, ncol = length(s))
  )
}

# Stepwise regression --------------------------------------------------------------------------

# `blocks` is a named list with a matrix for each term.
fit_lm <- function(blocks, y, response, chosen) {
  frame <- c(stats::setNames(list(y), response), lapply(blocks, drop))
  right <- Reduce(function(a, b) call("+", a, b), lapply(chosen, as.name), 1)
  eval(call("lm", call("~", as.name(response), right), data = quote(frame)))
}

# `margins` has rows (interaction, term within it). `penalty` is 0 for F-tests. `preferred` has a
# move for each step, which is made only if it ties with the best.
stepwise_answers <- function(blocks, y, new, forced, margins, enter, leave, penalty, direction,
                             preferred) {
  labels <- paste0("t", seq_along(blocks))
  names(blocks) <- labels
  active <- if (direction == "backward") seq_along(blocks) else forced
  steps <- matrix(0, 0, 5)
  repeat {
    fit <- fit_lm(blocks, y, "y", labels[active])
    steps[nrow(steps), 5] <- 1 - stats::deviance(fit) / sum((y - mean(y))^2)
    held <- margins[margins[, 1] %in% active, 2]
    unready <- margins[!margins[, 2] %in% active, 1]
    leaving <- if (direction != "forward") setdiff(active, c(forced, held))
    entering <- if (direction != "backward") setdiff(seq_along(blocks), c(active, unready))
    wish <- c(preferred, 0)[min(nrow(steps), length(preferred)) + 1]
    move <- next_move(fit, blocks, entering, leaving, enter, leave, penalty, wish)
    if (is.null(move) || nrow(steps) > 20 * length(blocks)) break
    steps <- rbind(steps, c(move, NA))
    active <- if (move[1] > 0) c(active, move[1]) else setdiff(active, -move[1])
  }
  final_answers(fit, steps, active, new)
}

# A search's steps, its last fit's table of coefficients, and its predictions of the `new` rows.
final_answers <- function(fit, steps, active, new) {
  coef <- se <- p <- stats::coef(fit)
  table <- suppressWarnings(stats::coef(summary(fit)))
  se[!is.na(coef)] <- table[, 2]
  p[!is.na(coef)] <- table[, 4]
  coef[is.na(coef)] <- 0
  list(steps = steps, active = sort(active), coef = coef, se = se, p = p, order = active,
       predicted = cbind(rep(1, nrow(new[[1]])), do.call(cbind, new[active])) %*% coef)
}

# Return c(term or -term, F, p, df), or NULL to stop.
next_move <- function(fit, blocks, entering, leaving, enter, leave, penalty, wish) {
  total <- sum(scale(fit$model$y, scale = FALSE)^2)
  exact <- stats::deviance(fit) <= 1e-14 * total
  rate <- function(table, terms, df_resid) {
    log_p <- stats::pf(table$F[-1], table$Df[-1], df_resid, lower.tail = FALSE, log.p = TRUE)
    log_p[table$Df[-1] == 0] <- 0
    cbind(term = terms, f = table$F[-1], log_p, aic = table$AIC[-1] - table$AIC[1],
          df = table$Df[-1], df_resid, squares = table$`Sum of Sq`[-1])
  }
  labels <- c("term", "f", "log_p", "aic", "df", "df_resid", "squares")
  drops <- adds <- matrix(0, 0, length(labels), dimnames = list(NULL, labels))
  suppressWarnings({
    if (length(leaving)) {
      table <- stats::drop1(fit, names(blocks)[leaving], test = "F", k = penalty)
      drops <- rate(table, -leaving, fit$df.residual)
    }
    if (length(entering) && !exact) {
      entering <- union(shortlist(fit, blocks, entering), intersect(entering, wish))
      table <- stats::add1(fit, names(blocks)[entering], test = "F", k = penalty)
      adds <- rate(table, entering, fit$df.residual - table$Df[-1])
      adds <- adds[adds[, "df"] > 0 & adds[, "df_resid"] > 0, , drop = FALSE]
    }
  })
  take <- function(rows, best) {
    rounding <- 1e-8 * abs(rows[best, "squares"]) + 1e-12 * stats::deviance(fit) + 1e-20 * total
    tied <- sign(rows[, "term"]) == sign(rows[best, "term"]) & rows[, "df"] == rows[best, "df"] &
      abs(rows[, "squares"] - rows[best, "squares"]) <= rounding
    i <- c(which(tied & rows[, "term"] == wish), best)[1]
    unname(c(rows[i, 1:2], exp(rows[i, "log_p"]), rows[i, "df"]))
  }
  if (penalty > 0) {
    moves <- rbind(drops, adds)
    moves[moves[, "df"] == 0, "aic"] <- -Inf
    return(if (any(moves[, "aic"] < 0)) take(moves, which.min(moves[, "aic"])))
  }
  if (any(drops[, "log_p"] > log(leave))) return(take(drops, which.max(drops[, "log_p"])))
  if (any(adds[, "log_p"] <= log(enter))) take(adds, which.min(adds[, "log_p"]))
}

# add1 refits once for each candidate. Of the single columns it need see only the best few.
shortlist <- function(fit, blocks, entering) {
  single <- entering[vapply(blocks[entering], ncol, 0) == 1]
  if (length(single) <= 10) return(entering)
  x <- do.call(cbind, blocks[single])
  left <- qr.resid(fit$qr, x)
  gain <- drop(crossprod(left, stats::residuals(fit)))^2 / colSums(left^2)
  gain[colSums(left^2) <= 1e-14 * colSums(x^2)] <- 0
  sort(c(setdiff(entering, single), single[order(-gain)[1:10]]))
}

# Data sets ------------------------------------------------------------------------------------

dataset_names <- function(package) {
  if (!nzchar(system.file(package = package))) return(NULL)
  sub(" .*", "", utils::data(package = package)$results[, "Item"])
}

# Flatten a data set: a matrix column M becomes columns M.a, M.b...
dataset_columns <- function(name, package) {
  home <- new.env()
  items <- utils::data(package = package)$results[, "Item"]
  file <- sub("^.*\\((.*)\\)$", "\\1", items[sub(" .*", "", items) == name][1])
  utils::data(list = file, package = package, envir = home)
  frame <- as.data.frame(home[[name]])
  columns <- list()
  for (label in names(frame)) {
    value <- frame[[label]]
    if (is.matrix(value)) {
      parts <- if (is.null(colnames(value))) seq_len(ncol(value)) else colnames(value)
      for (j in seq_along(parts)) columns[[paste0(label, ".", parts[j])]] <- unclass(value)[, j]
    } else {
      columns[[label]] <- value
    }
  }
  describe <- function(value) {
    plain <- if (is.numeric(value) || is.logical(value)) as.double(value) else as.character(value)
    list(values = plain, levels = levels(value), logical = is.logical(value))
  }
  list(columns = lapply(columns, describe), rows = if (.row_names_info(frame) > 0) rownames(frame))
}

# Classes --------------------------------------------------------------------------------------

# From version 5, glmnet takes the settings of its solver in a list.
glmnet_settings <- function(settings) {
  if ("control" %in% names(formals(glmnet::glmnet))) list(control = settings) else settings
}

# `lambda` is ours: on unit-length columns, and against the whole log-likelihood. glmnet has columns
# of variance 1 and the mean log-likelihood, and rescales its penalty factors to a mean of 1.
# Return the log odds (rows, classes or 1, penalties) of the `new` rows, and the coefficients.
glmnet_answers <- function(X, covariates, classes, new, lambda) {
  factors <- c(rep(1, ncol(X)), rep(0, ncol(covariates)), 1)  # It needs two columns at least.
  arguments <- list(
    cbind(X, covariates, 0), factor(classes), if (max(classes) > 1) "multinomial" else "binomial",
    lambda = lambda / sqrt(nrow(X)) * mean(factors), penalty.factor = factors
  )
  settings <- glmnet_settings(list(thresh = 1e-20, maxit = 1e7))
  fit <- suppressWarnings(do.call(glmnet::glmnet, c(arguments, settings)))
  betas <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  reached <- length(fit$lambda)
  list(log_odds = array(stats::predict(fit, cbind(new, 0)), c(nrow(new), length(betas), reached)),
       coef = matrix(sapply(betas, function(b) b[seq_len(ncol(X)), reached]), ncol(X)))
}

fit_glm <- function(blocks, y, chosen) {
  frame <- c(list(y = y), lapply(blocks, drop))
  right <- Reduce(function(a, b) call("+", a, b), lapply(chosen, as.name), 1)
  eval(call("glm", call("~", quote(y), right), family = quote(binomial), data = quote(frame),
            control = list(epsilon = 1e-13, maxit = 200)))
}

# As stepwise_answers, by likelihood-ratio tests. Every term that may move is fitted.
logistic_stepwise_answers <- function(blocks, y, new, forced, margins, enter, leave, penalty,
                                      direction, preferred) {
  labels <- names(blocks) <- paste0("t", seq_along(blocks))
  active <- if (direction == "backward") seq_along(blocks) else forced
  steps <- matrix(0, 0, 5)
  suppressWarnings(repeat {
    fit <- fit_glm(blocks, y, labels[active])
    steps[nrow(steps), 5] <- stats::deviance(fit)
    held <- margins[margins[, 1] %in% active, 2]
    unready <- margins[!margins[, 2] %in% active, 1]
    leaving <- if (direction != "forward") setdiff(active, c(forced, held))
    entering <- if (direction != "backward") setdiff(seq_along(blocks), c(active, unready))
    rate <- function(test, terms) {
      if (!length(terms)) return(matrix(0, 0, 5))
      table <- test(fit, labels[abs(terms)], test = "LRT")[-1, ]
      log_p <- stats::pchisq(table$LRT, table$Df, lower.tail = FALSE, log.p = TRUE)
      score <- if (penalty > 0) penalty * table$Df - table$LRT else log_p
      cbind(terms, table$LRT, exp(log_p), ifelse(table$Df > 0, score, Inf), table$Df)
    }
    drops <- rate(stats::drop1, -as.double(leaving))
    adds <- rate(stats::add1, if (stats::deviance(fit) > 1e-6) entering)
    worst <- max(drops[, 4], -Inf)
    best <- min(adds[, 4], Inf)
    leaves <- worst > if (penalty > 0) 0 else log(leave)
    enters <- if (penalty > 0) best < -max(worst, 0) else !leaves && best < log(enter)
    if (!(leaves || enters) || nrow(steps) > 20 * length(blocks)) break
    moves <- if (enters) adds else drops
    tied <- which(abs(moves[, 4] - if (enters) best else worst) <= 1e-6 | moves[, 4] == worst)
    wish <- c(preferred, 0)[min(nrow(steps), length(preferred)) + 1]
    move <- moves[c(tied[moves[tied, 1] == wish], tied)[1], c(1:3, 5)]
    steps <- rbind(steps, c(move, NA))
    active <- if (enters) c(active, move[1]) else setdiff(active, -move[1])
  })
  c(final_answers(fit, steps, active, new), list(ratio_p = likelihood_ratio_tests(fit)))
}

# The p-value of leaving out each column of a fit on its own.
likelihood_ratio_tests <- function(fit) {
  x <- stats::model.matrix(fit)
  used <- which(!is.na(stats::coef(fit)))
  vapply(seq_len(ncol(x)), function(j) {
    smaller <- suppressWarnings(stats::glm.fit(x[, setdiff(used, j), drop = FALSE], fit$y,
                                               family = fit$family, control = fit$control))
    stats::pchisq(smaller$deviance - fit$deviance, 1, lower.tail = FALSE)
  }, 0)
}
