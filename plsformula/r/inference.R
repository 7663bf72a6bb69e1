# The tests of a regression's coefficients. inference.py calls this, and analysis/inference.py
# defines the quantities.

# Z is the standardised design with its constant, and each row of `contrasts` gives a coefficient.
# `clusters` and `time_key` are NULL where the rows have none.
coefficient_tests <- function(Z, y, offset, family, contrasts, clusters, time_key) {
  # The quasi-Poisson fit is the same, and has no quarrel with counts that are not whole.
  glm_family <- if (family == "poisson") "quasipoisson" else family
  control <- list(epsilon = 1e-13, maxit = 200)
  fit <- stats::glm(y ~ Z - 1, glm_family, offset = offset, control = control)
  fit <- stats::update(fit, start = stats::coef(fit))  # glm's weights lag one step behind.
  coef <- drop(contrasts %*% stats::coef(fit))
  if (is.null(clusters)) {
    se <- sqrt(diag(contrasts %*% stats::vcov(fit) %*% t(contrasts)))
    df <- if (family == "gaussian") stats::df.residual(fit) else Inf
  } else {
    robust <- apply(contrasts, 1, cr2, fit, clusters, time_key)
    se <- robust[1, ]
    df <- robust[2, ]
  }
  margin <- stats::qt(0.975, df) * se
  llf <- as.numeric(stats::logLik(fit))
  # This is dpois, by its identity with the gamma density.
  if (family == "poisson") llf <- sum(stats::dgamma(stats::fitted(fit), y + 1, log = TRUE))
  list(
    coef = coef, se = se, p = 2 * stats::pt(-abs(coef / se), df),
    lower = coef - margin, upper = coef + margin, llf = llf,
    dispersion = summary(fit)$dispersion
  )
}

# One contrast's CR2 standard error and Satterthwaite's degrees of freedom, from their definitions.
cr2 <- function(contrast, fit, clusters, time_key) {
  X <- stats::model.matrix(fit) * sqrt(fit$weights)
  errors <- stats::residuals(fit, "pearson")
  bread <- chol2inv(qr.R(qr(X)))
  weights <- drop(X %*% bread %*% contrast)

  # A column for each cluster, with its adjusted weights.
  adjusted <- sapply(unique(clusters), function(cluster) {
    rows <- clusters == cluster
    part <- X[rows, , drop = FALSE]
    spectrum <- eigen(diag(sum(rows)) - part %*% bread %*% t(part), symmetric = TRUE)
    scales <- ifelse(spectrum$values > 1e-10, 1 / sqrt(abs(spectrum$values)), 0)
    own <- spectrum$vectors %*% (scales * crossprod(spectrum$vectors, weights[rows]))
    replace(numeric(length(rows)), rows, own)
  })
  variance <- sum(crossprod(adjusted, errors)^2)
  projected <- qr.resid(qr(X), adjusted)
  gram <- crossprod(projected)

  if (!is.null(time_key)) {
    in_time <- order(time_key)
    r <- 1 - sum(diff(errors[in_time])^2) / (2 * sum(errors^2))
    rho <- min(max(r + (2 * r + ncol(X) * (1 + r)) / nrow(X), 0), 0.98)
    correlation <- stats::toeplitz(rho^(seq_along(errors) - 1))
    true <- sum(weights[in_time] * correlation %*% weights[in_time])
    expected <- sum(projected[in_time, ] * correlation %*% projected[in_time, ])
    variance <- variance * max(true / expected, 1)
  }
  c(sqrt(variance), sum(diag(gram))^2 / sum(gram^2))
}

# Fit the columns `x` by survival's clogit. Return its `coef`, `covariance`, `deviance` and `rank`.
fit_clogit <- function(x, y, sets) {
  # clogit looks for its own package's functions where it is called.
  scope <- list2env(list(x = x, y = y, sets = sets), parent = asNamespace("survival"))
  formula <- if (ncol(x) > 0) quote(y ~ x + strata(sets)) else quote(y ~ strata(sets))
  control <- survival::coxph.control(eps = 1e-11, toler.chol = 1e-12, iter.max = 200)
  fit <- eval(call("clogit", formula, control = control), scope)
  coef <- as.numeric(fit$coefficients)
  list(
    coef = coef, covariance = matrix(as.numeric(fit$var), ncol(x), ncol(x)),
    deviance = -2 * fit$loglik[length(fit$loglik)], rank = sum(!is.na(coef))
  )
}

# As coefficient_tests, for conditional logistic regression. Z has no constant.
conditional_tests <- function(Z, y, sets, contrasts) {
  fit <- fit_clogit(Z, y, sets)
  coef <- drop(contrasts %*% fit$coef)
  se <- sqrt(diag(contrasts %*% fit$covariance %*% t(contrasts)))
  margin <- stats::qnorm(0.975) * se
  list(
    coef = coef, se = se, p = 2 * stats::pnorm(-abs(coef / se)),
    lower = coef - margin, upper = coef + margin, llf = -fit$deviance / 2
  )
}
