# Fits that read new data by the user's variable names. A fit keeps these functions with it.
#
# Each variable of its formula stands for a `block` of design columns: the training `values`, and
# the `terms` that compute them from a table. A term is a column's name or a list of parts. The
# training table holds each computed block ready made, in the column that its `key` names.

# Reading a table ------------------------------------------------------------------------------

refuse <- function(...) stop(..., call. = FALSE)

# Only the table is searched, never the session.
read_column <- function(name, data, numeric = TRUE) {
  value <- data[[name]]
  if (is.null(value)) refuse("The data has no column '", name, "', which the model needs.")
  if (!numeric) return(if (is.factor(value) || is.character(value)) trimws(value) else value)
  if (!is.numeric(value) && !is.logical(value)) refuse("Column '", name, "' must hold numbers.")
  value + 0
}

read_part <- function(part, data) {
  inputs <- Map(read_column, names(part$inputs), list(data), part$inputs)
  value <- if (is.null(part$calls)) inputs[[1]] else eval(part$calls$learnt, inputs, topenv())
  if (is.null(part$levels)) {
    if (NCOL(value) != part$width) refuse("'", part$label, "' needs ", part$width, " columns.")
    return(matrix(as.double(value), NROW(value)))
  }
  levels <- if (is.character(value)) part$levels else {
    suppressWarnings(as.double(sub("^True$", 1, sub("^False$", 0, part$levels))))
  }
  at <- match(value, levels, incomparables = NA)
  unseen <- value[is.na(at) & !is.na(value) & value != ""]
  if (length(unseen)) refuse("'", part$label, "' has the new level '", unseen[1], "'.")
  part$coding[at, , drop = FALSE]
}

read_block <- function(block, data) {
  if (!is.null(data[[block$key]])) return(data[[block$key]])
  data <- as.list(data, all.names = TRUE)
  for (whole in names(Filter(is.matrix, data))) {  # Column a of a matrix M is also known as M.a.
    parts <- paste0(whole, ".", colnames(data[[whole]], do.NULL = FALSE, prefix = ""))
    data <- c(setNames(split(c(data[[whole]]), col(data[[whole]])), parts), data)
  }
  data <- list2env(data, hash = TRUE)
  columns <- lapply(block$terms, function(term) {
    if (is.list(term)) Reduce(cross, lapply(term, read_part, data)) else read_column(term, data)
  })
  shape(do.call(cbind, columns)[, block$keep, drop = FALSE], block)
}

cross <- function(a, b) a[, rep(1:ncol(a), each = ncol(b)), drop = FALSE] * c(b)

shape <- function(values, block) {
  if (length(block$names) == 1) return(c(values))
  `colnames<-`(values, if (is.null(block$suffixes)) block$names else block$suffixes)
}

# Transforms -----------------------------------------------------------------------------------

language <- function(tree) {
  if (!is.list(tree)) return(tree)
  if (!is.null(tree$column)) return(as.name(tree$column))
  head <- if (tree$head == "bs") quote(splines::bs) else as.name(tree$head)
  as.call(c(head, lapply(c(tree$args, tree$keywords), language)))
}

# Return the call as written, and with what it learns from `inputs`. NULL if R's values differ.
translate <- function(tree, inputs, expected) {
  learn <- function(call) {
    if (!is.call(call)) return(call)
    call[-1] <- lapply(call[-1], learn)
    makepredictcall(eval(call, inputs, topenv()), call)
  }
  tryCatch(suppressWarnings({
    call <- learn(language(tree))
    found <- as.double(eval(call, inputs, topenv()))
    close <- abs(found - expected) <= 1e-9 * (abs(expected) + median(abs(expected), na.rm = TRUE))
    same <- length(found) == length(expected) && all(close[is.finite(expected)])
    if (isTRUE(same && any(is.finite(expected)))) list(written = language(tree), learnt = call)
  }), error = function(e) NULL)
}

# Fitting --------------------------------------------------------------------------------------

# Return what stands for each block in a formula: its transform or its name. With `products`, an
# interaction is left to R if it is just the product of other blocks, as it is without imputation.
as_variables <- function(blocks, labels, products) {
  variables <- lapply(labels, as.name)
  for (k in seq_along(blocks)) {
    parts <- blocks[[k]]$terms[[1]]
    if (length(blocks[[k]]$terms) > 1 || !is.list(parts)) next
    written <- if (length(parts) == 1) parts[[1]]$calls$written
    # Outside a function, operators would be read as the formula's. pls takes a lone term's label
    # for a pattern, which a quoted name would break.
    if (is.call(written) && grepl("^[[:alpha:]][^`]*[)]$", deparse1(written)) &&
        !any(vapply(variables, identical, NA, written))) variables[[k]] <- written
    mains <- match(vapply(parts, `[[`, "", "label"), labels)
    if (products && length(parts) > 1 && !anyNA(mains) &&
        identical(Reduce(cross, lapply(blocks[mains], `[[`, "values")), blocks[[k]]$values)) {
      variables[[k]] <- Reduce(function(a, b) call(":", a, b), variables[mains])
    }
  }
  variables
}

# Return an environment with the training `data`, the `formula` of the `chosen` blocks, and the
# fitting functions. A fit's call names these, so update() works wherever the fit goes.
workshop <- function(responses, blocks, chosen, products) {
  force(products)
  q <- length(responses)
  blocks <- c(responses, blocks)
  labels <- make.unique(sub("^([.]*|[.][.][0-9]+)$", "X\\1", vapply(blocks, `[[`, "", "name")))
  variables <- as_variables(blocks, labels, products)
  data <- lapply(blocks, function(block) shape(block$values, block))
  for (k in seq_along(blocks)) {
    blocks[[k]]$values <- NULL
    blocks[[k]]$key <- paste(labels[k], "(design)")
    names(data)[k] <- if (identical(blocks[[k]]$terms, labels[k])) labels[k] else blocks[[k]]$key
  }
  data <- structure(data, class = "data.frame", row.names = seq_len(NROW(data[[1]])))
  rm(responses)
  scope <- list2env(list(.block = function(k) read_block(blocks[[k]], parent.frame())),
                    parent = topenv())
  left <- if (q == 1) variables[[1]] else as.call(c(quote(cbind), variables[1:q]))
  right <- Reduce(function(a, b) call("+", a, b), variables[q + chosen])
  formula <- eval(call("~", left, if (is.null(right)) 1 else right), scope)
  find <- function(variable) Position(function(known) identical(known, variable), variables)

  # R evaluates a formula's "predvars" in place of its variables, both to fit and to predict.
  readable <- function(formula, data) {
    reader <- function(variable) {
      if (!is.na(find(variable))) return(call(".block", find(variable)))
      if (!identical(variable, left)) return(makepredictcall(eval(variable, data, scope), variable))
      as.call(c(quote(cbind), setNames(lapply(left[-1], reader), labels[1:q])))
    }
    model <- terms(formula, data = data)
    attr(model, "predvars") <- as.call(c(quote(list), lapply(attr(model, "variables")[-1], reader)))
    `environment<-`(model, scope)
  }
  run <- function(engine, model, call, caller) {
    inner <- call
    inner[[1]] <- engine
    inner$formula <- model
    inner$scale_y <- NULL
    # pls looks for model.frame where it was called from.
    `[[<-`(eval(inner, list(model.frame = model.frame), caller), "call", call)
  }
  lm <- function(formula, data, ...) {
    run(stats::lm, readable(formula, data), match.call(), parent.frame())
  }
  glm <- function(formula, data, ...) {
    run(stats::glm, readable(formula, data), match.call(), parent.frame())
  }
  plsr <- function(formula, data, ..., scale_y = FALSE) {
    model <- readable(formula, data)
    response <- attr(model, "predvars")[[2]]
    unit <- apply(as.matrix(eval(response, data, scope)), 2, sd, na.rm = TRUE)
    if (scale_y) attr(model, "predvars")[[2]] <- call("scale", response, FALSE, unit)
    fit <- run(pls::plsr, model, match.call(), parent.frame())
    attr(fit$terms, "predvars")[[2]] <- response
    used <- vapply(attr(model, "variables")[-(1:2)], find, 0)
    if (!anyNA(used) && identical(attr(model, "order"), rep(1L, length(used)))) {
      for (part in c("coefficients", "loadings", "loading.weights", "projection")) {
        rownames(fit[[part]]) <- unlist(lapply(blocks[used], `[[`, "names"))  # No backticks.
      }
    }
    if (scale_y) in_units(fit, unit) else fit
  }
  on_matrix <- function(fit, call) {
    fit$call <- call
    fit$newx <- function(data) as.matrix(read_block(blocks[[q + 1]], data))
    fit
  }
  lars <- function(x, y, ...) on_matrix(lars::lars(x, y, ...), match.call())
  glmnet <- function(x, y, ...) on_matrix(glmnet::glmnet(x, y, ...), match.call())
  environment()
}

# Put a PLS fit of standardised responses back into their own units.
in_units <- function(fit, unit) {
  times <- function(parts, names, margin, factor) {
    for (name in intersect(names, names(Filter(length, parts)))) {
      parts[[name]][] <- sweep(as.array(unclass(parts[[name]])), margin, factor, "*")
    }
    parts
  }
  fit <- times(fit, c("coefficients", "fitted.values", "residuals"), 2, unit)
  fit <- times(fit, c("Yloadings", "Ymeans"), 1, unit)
  fit$validation <- times(fit$validation, c("pred", "coefficients"), 2, unit)
  fit$validation <- times(fit$validation, c("PRESS", "PRESS0", "adj"), 1, unit^2)
  if (!is.null(fit$model)) fit$model <- times(fit$model, names(fit$model)[1], 2, unit)
  fit
}

export_fit <- function(engine, responses, blocks, chosen, options) {
  home <- workshop(responses, blocks, chosen, products = engine %in% c("lm", "glm"))
  field <- function(name) call("$", home, as.name(name))
  inputs <- list(formula = home$formula, data = field("data"))
  if (engine %in% c("lars", "glmnet")) {
    home$x <- `colnames<-`(blocks[[1]]$values, blocks[[1]]$names)
    home$y <- drop(sapply(responses, `[[`, "values"))
    if (length(responses) > 1) colnames(home$y) <- sapply(responses, `[[`, "name")
    inputs <- list(x = field("x"), y = field("y"))
  }
  long <- names(options)[lengths(options) > 1]
  list2env(options[long], home)
  options[long] <- lapply(long, field)
  eval(as.call(c(field(engine), inputs, options)), topenv())
}
