# The reference answers for compare_with_r(): calls to R's own implementations of PLS and the
# Lasso, and R's own working of the held-out metrics. Stepwise regression is in stepwise.R.
#
# Python calls these functions by name, through session.py. Each takes plain matrices with a row
# for each observation, and returns plain arrays. `new` is always the rows to predict.

versions <- function(packages) {
  package_versions <- lapply(packages, function(name) as.character(utils::packageVersion(name)))
  c(list(R = as.character(getRversion())), stats::setNames(package_versions, packages))
}

# Regress each column of `variables` on some centred covariates. Return the `parts` that the
# covariates explain in the `new` rows, without the intercept, and which covariates were `used`.
covariate_parts <- function(covariates, variables, new) {
  fit <- stats::lm.fit(cbind(1, covariates), variables)
  slopes <- as.matrix(fit$coefficients)[-1, , drop = FALSE]
  is_aliased <- is.na(slopes)
  list(parts = new %*% replace(slopes, is_aliased, 0), used = !is_aliased[, 1])
}

# The variance inflation factors: the diagonal of the inverse of the correlation matrix.
inflation_factors <- function(X) {
  triangle <- qr.R(qr(scale(X), tol = 0))  # With tol = 0, qr leaves the columns in order.
  diag(chol2inv(triangle)) * (nrow(X) - 1)
}

# Held-out metrics -----------------------------------------------------------------------------

# The cluster-robust standard error of a mean, which allows for correlation within a cluster.
clustered_se_of_mean <- function(values, clusters) {
  totals <- rowsum(values - mean(values), clusters)
  n_clusters <- length(totals)
  sqrt(sum(totals^2) * n_clusters / max(n_clusters - 1, 1)) / length(values)
}

# The RMSE, its standard error and Q2. `about_mean` is the responses less their means.
error_metrics <- function(residuals, about_mean, clusters) {
  squared_errors <- rowMeans(residuals^2)
  rmse <- sqrt(mean(squared_errors))
  # The delta method carries the standard error of the mean square over to its root.
  se <- if (rmse > 0) clustered_se_of_mean(squared_errors, clusters) / (2 * rmse) else 0
  list(rmse = rmse, se = se, q2 = 1 - mean(squared_errors) / mean(about_mean^2))
}

# The mean Poisson deviance, and its standard error.
count_metrics <- function(observed, predicted, clusters) {
  deviances <- stats::poisson()$dev.resids(observed, predicted, 1)
  list(deviance = mean(deviances), deviance_se = clustered_se_of_mean(deviances, clusters))
}

# The metrics for a classifier. `observed` and `predicted` are classes, counted from 0.
# `probabilities` and `scores`, which rank the rows for the AUC, have a column for each class.
class_metrics <- function(observed, predicted, probabilities, scores, clusters) {
  classes <- seq_len(ncol(probabilities)) - 1
  confusion <- unclass(table(factor(observed, classes), factor(predicted, classes)))
  sensitivity <- diag(prop.table(confusion, 1))
  precision <- diag(prop.table(confusion, 2))

  # The AUC of one class against the rest, from the Mann-Whitney statistic.
  auc <- function(class) {
    in_class <- observed == class
    mean_rank <- mean(rank(scores[, class + 1])[in_class])
    (mean_rank - (sum(in_class) + 1) / 2) / sum(!in_class)
  }

  # The probabilities are kept 1e-5 away from 0 and 1, as ours are.
  probability_of_observed <- probabilities[cbind(seq_along(observed), observed + 1)]
  log_losses <- -log(pmin(pmax(probability_of_observed, 1e-5), 1 - 1e-5))
  metrics <- list(
    confusion = confusion,
    rates = c(sensitivity, precision),
    auc = mean(sapply(unique(observed), auc)),
    balanced_accuracy = mean(sensitivity, na.rm = TRUE),
    log_loss = mean(log_losses),
    log_loss_se = clustered_se_of_mean(log_losses, clusters)
  )
  if (length(classes) > 2) return(metrics)
  limits <- auc_limits(scores[, 2], observed == 1, clusters)
  c(metrics, list(
    auc_lower = limits[1], auc_upper = limits[2],
    sensitivity = sensitivity[[2]], specificity = sensitivity[[1]]
  ))
}

# The 95% score interval of an AUC, as numerics/families/auc_interval.py defines it.
auc_limits <- function(scores, is_case, clusters) {
  cases <- scores[is_case]
  controls <- scores[!is_case]
  placements <- numeric(length(scores))
  placements[is_case] <- sapply(cases, function(s) mean((s > controls) + (s == controls) / 2))
  placements[!is_case] <- sapply(controls, function(s) mean((cases > s) + (cases == s) / 2))
  auc <- mean(placements[is_case])
  influence <- (placements - auc) / ifelse(is_case, mean(is_case), mean(!is_case))

  extra <- length(scores) / 2 - 1
  variance <- function(a) {
    a * (1 - a) * (1 + extra * (1 - a) / (2 - a) + extra * a / (1 + a)) /
      length(cases) / length(controls)
  }
  inflation <- max(1, clustered_se_of_mean(influence, clusters)^2 / variance(auc), na.rm = TRUE)
  t <- stats::qt(0.975, length(unique(clusters)) - 1)
  excess <- function(a) (a - auc)^2 - t^2 * inflation * variance(a)
  root <- function(range) stats::uniroot(excess, range, tol = 1e-14)$root
  c(if (auc == 0) 0 else root(c(0, auc - 1e-12)), if (auc == 1) 1 else root(c(auc + 1e-12, 1)))
}

# PLS ------------------------------------------------------------------------------------------

# Fit PLS by plsr. Each column of X is divided by its standard deviation to the power `sd_power`,
# and by `extra_divisor`. `coef` (p, q, ncomp) and `predicted` (new rows, q, ncomp) are returned in
# the data's own units.
pls_answers <- function(X, Y, new, ncomp, sd_power, extra_divisor, scale_y) {
  x_divisor <- apply(X, 2, stats::sd)^sd_power * extra_divisor
  y_divisor <- if (scale_y) apply(Y, 2, stats::sd) else rep(1, ncol(Y))
  # oscorespls is the most accurate, but with several responses it iterates to 1e-8 only.
  method <- if (ncol(Y) == 1) "oscorespls" else "kernelpls"
  fit <- pls::plsr(sweep(Y, 2, y_divisor, "/") ~ X, ncomp = ncomp, scale = x_divisor,
                   method = method)
  weights <- unclass(fit$loading.weights)
  explained_squares <- colSums(unclass(fit$Yloadings)^2) * colSums(unclass(fit$scores)^2)
  if (ncol(Y) == 1) {
    vip <- plsVarSel::VIP(fit, ncomp)
  } else {
    # plsVarSel takes one response, so the VIP's definition is applied here to R's weights.
    vip <- sqrt(ncol(X) * weights^2 %*% explained_squares / sum(explained_squares))
  }
  list(
    coef = sweep(stats::coef(fit, ncomp = seq_len(ncomp)) / x_divisor, 2, y_divisor, "*"),
    predicted = sweep(stats::predict(fit, newdata = new), 2, y_divisor, "*"),
    scores = unclass(fit$scores),
    loadings = unclass(fit$loadings),
    weights = weights,
    vip = as.vector(vip),
    x_explained = pls::explvar(fit) / 100,
    y_explained = explained_squares / sum(scale(Y, scale = y_divisor)^2)
  )
}

# The Lasso ------------------------------------------------------------------------------------

# Return lars's whole path, and its coefficients and predictions at the tuning values `s`. `mode`
# says whether those are values of "lambda" or of "fraction".
lars_answers <- function(X, y, new, s, mode) {
  fit <- lars::lars(X, y, type = "lasso", use.Gram = ncol(X) <= 500, max.steps = 50 * min(dim(X)))
  at_s <- function(type) stats::predict(fit, new, s = s, type = type, mode = mode)
  list(
    path = matrix(fit$beta, ncol = ncol(X)),
    lambdas = c(fit$lambda, 0),  # lars leaves out the penalty at the end of the path.
    actions = unname(unlist(fit$actions)),
    coef = matrix(at_s("coefficients")$coefficients, nrow = length(s)),
    predicted = matrix(at_s("fit")$fit, ncol = length(s))
  )
}

# Return glmnet's arguments for some settings of its solver. From version 5 it takes them in a list.
glmnet_settings <- function(settings) {
  if ("control" %in% names(formals(glmnet::glmnet))) list(control = settings) else settings
}

# Fit the Lasso or elastic net, with unpenalised covariates. Classes in `y` count from 0. Return
# `eta` (new rows, classes or 1, penalties), without any offset, and the `coef` at the last penalty.
glmnet_answers <- function(X, covariates, y, new, lambda, family, alpha, offset) {
  # glmnet needs two columns at least, so it is always given a further column of zeros.
  predictors <- cbind(X, covariates, 0)
  penalty_factors <- c(rep(1, ncol(X)), rep(0, ncol(covariates)), 1)
  # Our `lambda` is for unit-length columns and the total log-likelihood. glmnet has columns of
  # variance 1 and the mean log-likelihood, and rescales its penalty factors to a mean of 1.
  arguments <- list(
    x = predictors,
    y = if (family %in% c("binomial", "multinomial")) factor(y) else y,
    family = family,
    alpha = alpha,
    offset = offset,
    lambda = lambda / sqrt(nrow(X)) * mean(penalty_factors),
    penalty.factor = penalty_factors
  )
  settings <- glmnet_settings(list(thresh = 1e-20, maxit = 1e7))
  # If it fails to converge, glmnet warns and returns the penalties before that one.
  fit <- suppressWarnings(do.call(glmnet::glmnet, c(arguments, settings)))
  n_penalties <- length(fit$lambda)
  coef_by_class <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  eta <- stats::predict(fit, cbind(new, 0), newoffset = numeric(nrow(new)))
  last_coef <- sapply(coef_by_class, function(coef) coef[seq_len(ncol(X)), n_penalties])
  list(
    eta = array(eta, c(nrow(new), length(coef_by_class), n_penalties)),
    coef = matrix(last_coef, ncol(X))
  )
}
