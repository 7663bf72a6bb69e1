# What an R user would type. Unlike plsformula/r/reference.R, this leaves the cross-validation,
# the formulas and the AIC search to R's own functions.

pls_native <- function(X, y, new, ncomp, scale, folds) {
  y <- drop(y)
  fit <- pls::plsr(y ~ X, ncomp = ncomp, scale = scale, method = "oscorespls", validation = "CV",
                   segments = split(seq_along(y), folds), jackknife = TRUE)
  divisor <- if (scale) fit$scale else rep(1, ncol(X))
  Z <- base::scale(X, scale = divisor)
  scores <- unclass(pls::scores(fit))
  errors <- pls::RMSEP(fit, estimate = c("CV", "adjCV"))$val[, 1, -1, drop = FALSE]
  jack <- suppressWarnings(pls::jack.test(fit, ncomp = ncomp))  # It warns of unequal folds.
  # R scores 0 components by leave-one-out whatever the folds. So the mean is judged here, on the
  # same folds, and selectNcomp chooses among the models that have components.
  resid <- y - vapply(folds, function(fold) mean(y[folds != fold]), 0)
  mean_will_do <- sqrt(mean(resid^2)) - stats::sd(resid) / sqrt(length(y)) < min(errors[1, 1, ])
  without_mean <- fit
  without_mean$validation$PRESS0[] <- Inf
  coefs <- stats::coef(fit, ncomp = seq_len(ncomp), intercept = TRUE)[, 1, ] / c(1, divisor)
  list(
    intercepts = coefs[1, ], coefficients = coefs[-1, ],
    scores = scores[seq_len(nrow(new)), ], loadings = unclass(pls::loadings(fit)),
    weights = unclass(pls::loading.weights(fit)),
    `explained variance` = cbind(pls::explvar(fit) / 100, diff(pls::R2(fit, "train")$val[1, 1, ])),
    predictions = stats::predict(fit, newdata = new, ncomp = ncomp)[, 1, 1],
    RMSEP = errors[1, 1, ], `adjusted RMSEP` = errors[2, 1, ],
    Q2 = pls::R2(fit, "CV")$val[1, 1, -1],
    `one-sigma choice` = if (mean_will_do) 0 else pls::selectNcomp(without_mean, "onesigma"),
    VIP = plsVarSel::VIP(fit, ncomp),
    `jackknife se` = jack$sd[, 1, 1] / divisor, `jackknife t` = jack$tvalues[, 1, 1],
    `jackknife p` = jack$pvalues[, 1, 1],
    `selectivity ratio` = plsVarSel::SR(fit, ncomp, Z),
    sMC = plsVarSel::sMC(fit, ncomp, Z),
    T2 = stats::mahalanobis(scores, FALSE, stats::cov(scores))[seq_len(nrow(new))],
    Q = rowSums((Z - scores[, 1] %o% pls::loadings(fit)[, 1])^2)[seq_len(nrow(new))]
  )
}

pls2_native <- function(X, Y, ncomp, folds) {
  fit <- pls::plsr(Y ~ X, ncomp = ncomp, validation = "CV", segments = split(seq_len(nrow(Y)), folds))
  list(coefficients = stats::coef(fit, intercept = TRUE)[, , 1],
       weights = unclass(pls::loading.weights(fit)),
       RMSEP = t(pls::RMSEP(fit, estimate = "CV")$val[1, , -1]))
}

lars_native <- function(X, y, new, folds, fraction, lambda_share) {
  y <- drop(y)
  fit <- lars::lars(X, y, type = "lasso")
  # cv.lars takes no folds, so it runs where cv.folds gives ours.
  cv <- lars::cv.lars
  environment(cv) <- list2env(list(cv.folds = function(...) split(seq_along(y), folds)),
                              parent = asNamespace("lars"))
  list(
    knots = matrix(fit$beta, ncol = ncol(X)), lambdas = fit$lambda,
    `entries and drops` = unname(unlist(fit$actions)),
    `coefficients at a fraction` = stats::coef(fit, s = fraction, mode = "fraction"),
    `coefficients at a lambda` = stats::coef(fit, s = lambda_share * fit$lambda[1], mode = "lambda"),
    predictions = stats::predict(fit, new, s = fraction, mode = "fraction")$fit,
    cv.lars = cv(X, y, K = length(unique(folds)), plot.it = FALSE)$cv
  )
}

complete_frame <- function(columns) stats::na.omit(data.frame(columns, stringsAsFactors = TRUE))

stepwise_native <- function(text, columns, direction, enter, leave, rows) {
  frame <- complete_frame(columns)
  full <- stats::formula(stats::terms(stats::as.formula(text), data = frame))
  labels <- attr(stats::terms(full), "term.labels")
  number <- function(term) match(lapply(strsplit(term, ":"), sort), lapply(strsplit(labels, ":"), sort))
  start <- stats::lm(if (direction == "backward") full else stats::update(full, . ~ 1), frame)
  answers <- list()
  for (name in c("AIC", "BIC")) {
    k <- if (name == "AIC") 2 else log(nrow(frame))
    fit <- stats::step(start, full, direction = direction, k = k, trace = 0)
    moves <- fit$anova$Step[-1]
    answers[[paste(name, "steps")]] <- c(0, number(substring(moves, 3)) * (2 * startsWith(moves, "+") - 1))
    answers[[paste(name, "fitted values")]] <- stats::fitted(fit)[seq_len(rows)]
  }
  fit <- start
  steps <- matrix(c(0, 0, 1), 1)
  repeat {
    move <- NULL
    if (direction != "forward" && length(stats::drop.scope(fit))) {
      table <- stats::drop1(fit, test = "F")[-1, ]
      i <- which.max(table$`Pr(>F)`)
      if (table$`Pr(>F)`[i] > leave) move <- "-"
    }
    if (is.null(move) && direction != "backward" && length(stats::add.scope(fit, full))) {
      table <- stats::add1(fit, full, test = "F")[-1, ]
      i <- which.min(stats::pf(table$`F value`, table$Df, fit$df.residual - table$Df,
                               lower.tail = FALSE, log.p = TRUE))
      if (table$`Pr(>F)`[i] < enter) move <- "+"
    }
    if (is.null(move)) break
    term <- rownames(table)[i]
    steps <- rbind(steps, c(number(term) * (if (move == "+") 1 else -1), table$`F value`[i], table$`Pr(>F)`[i]))
    fit <- stats::update(fit, paste(". ~ .", move, term))
  }
  c(answers, list(`F-test steps` = steps[, 1], F = steps[, 2], p = steps[, 3],
                  `fitted values` = stats::fitted(fit)[seq_len(rows)],
                  `standard errors` = sort(summary(fit)$coefficients[, 2])))
}

model_matrix <- function(text, columns) {
  frame <- data.frame(columns, stringsAsFactors = TRUE, check.names = FALSE)
  stats::model.matrix(stats::as.formula(text), frame)
}
