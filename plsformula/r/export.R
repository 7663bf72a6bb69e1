# R's own fitted objects for to_r(), made to read new data by the user's variable names.
#
# A fit keeps these functions with it, so it works after saveRDS in an R that has no Python.
#
# export.py describes the model as blocks. A block is the design columns that one variable of the
# R formula stands for. It is a list of:
#
#   name       the variable's name
#   names      its columns' full names; `suffixes`, if present, are those without the variable's
#   values     its columns in the training rows
#   terms      how to compute columns from a table: each is a column's name, or a list of variables
#   keep       which of the columns so computed belong to the block
#   is_offset  present if the block is an offset
#   key        (added here) the column in which the training table holds the block ready made
#
# A term's columns are the products of its variables' columns. Each variable is a list of:
#
#   label      its text in the formula, such as "log(a)"
#   inputs     for each column of the table that it reads, by name, whether that is numeric
#   calls      for a transform, the result of translate() below
#   width      for a numeric variable, its number of columns
#   levels     for a factor, its levels; `coding` is then a matrix with a row for each

# Reading a table ------------------------------------------------------------------------------

refuse <- function(...) stop(..., call. = FALSE)

# Return a column of the table. Unlike R's formulas, this never falls back on the user's workspace.
read_column <- function(name, data, numeric = TRUE) {
  value <- data[[name]]
  if (is.null(value)) refuse("The data has no column '", name, "', which the model needs.")
  if (numeric) {
    if (!is.numeric(value) && !is.logical(value)) refuse("Column '", name, "' must hold numbers.")
    return(value + 0)  # This makes doubles, and keeps a matrix's shape.
  }
  if (is.factor(value) || is.character(value)) trimws(value) else value
}

# Return the columns of one variable of a term, as a matrix.
read_variable <- function(variable, data) {
  inputs <- Map(read_column, names(variable$inputs), list(data), variable$inputs)
  if (is.null(variable$calls)) {
    value <- inputs[[1]]
  } else {
    value <- eval(variable$calls$learnt, inputs, topenv())
  }
  if (!is.null(variable$levels)) return(code_factor(variable, value))
  if (NCOL(value) != variable$width) {
    refuse("'", variable$label, "' needs ", variable$width, " columns.")
  }
  matrix(as.double(value), NROW(value))
}

# Return the row of a factor's coding for each value. A missing or empty value gives NA.
code_factor <- function(variable, value) {
  levels <- variable$levels
  if (!is.character(value)) {
    # The levels are Python's text, which must be matched with numbers or logicals.
    levels <- suppressWarnings(as.double(sub("^True$", 1, sub("^False$", 0, levels))))
  }
  positions <- match(value, levels, incomparables = NA)
  unseen <- value[is.na(positions) & !is.na(value) & value != ""]
  if (length(unseen) > 0) refuse("'", variable$label, "' has the new level '", unseen[1], "'.")
  variable$coding[positions, , drop = FALSE]
}

read_term <- function(term, data) {
  if (!is.list(term)) return(read_column(term, data))
  Reduce(column_products, lapply(term, read_variable, data))
}

# Return a block's columns: ready made if `data` is the training table, and otherwise computed.
read_block <- function(block, data) {
  if (!is.null(data[[block$key]])) return(data[[block$key]])
  data <- with_matrix_columns(as.list(data, all.names = TRUE))
  data <- list2env(data, hash = TRUE)  # Thousands of columns may be looked up by name.
  columns <- do.call(cbind, lapply(block$terms, read_term, data))
  as_formula_variable(columns[, block$keep, drop = FALSE], block)
}

# Add the columns of each matrix in a list under their own names: column a of M is known as M.a.
with_matrix_columns <- function(data) {
  for (name in names(Filter(is.matrix, data))) {
    values <- data[[name]]
    column_names <- paste0(name, ".", colnames(values, do.NULL = FALSE, prefix = ""))
    data <- c(setNames(split(c(values), col(values)), column_names), data)
  }
  data
}

# Multiply each column of `a` by each column of `b`, with those of `b` varying fastest.
column_products <- function(a, b) a[, rep(1:ncol(a), each = ncol(b)), drop = FALSE] * c(b)

# Return a block's values as a model frame holds them: a vector, or a matrix with column names.
as_formula_variable <- function(values, block) {
  if (length(block$names) == 1) return(c(values))
  colnames(values) <- if (is.null(block$suffixes)) block$names else block$suffixes
  values
}

# Transforms -----------------------------------------------------------------------------------

# Build an R call from the tree that translation.py makes.
tree_to_call <- function(tree) {
  if (!is.list(tree)) return(tree)
  if (!is.null(tree$column)) return(as.name(tree$column))
  head <- if (tree$head == "bs") quote(splines::bs) else as.name(tree$head)
  as.call(c(head, lapply(c(tree$args, tree$keywords), tree_to_call)))
}

# Write into a call, at every depth, what it learns from the `inputs`, such as scale's centre.
with_learnt_parameters <- function(call, inputs) {
  if (!is.call(call)) return(call)
  call[-1] <- lapply(call[-1], with_learnt_parameters, inputs)
  makepredictcall(eval(call, inputs, topenv()), call)
}

# Tell whether R's values are the `expected` ones, wherever those are finite.
same_values <- function(values, expected) {
  is_finite <- is.finite(expected)
  if (length(values) != length(expected) || !any(is_finite)) return(FALSE)
  tolerance <- 1e-9 * (abs(expected) + median(abs(expected), na.rm = TRUE))
  is_close <- abs(values - expected) <= tolerance
  isTRUE(all(is_close[is_finite]))
}

# Return a transform's call as `written`, and with its parameters `learnt` from the `inputs`.
# Return NULL if the call fails in R, or does not give the `expected` values.
translate <- function(tree, inputs, expected) {
  try_translation <- function() {
    written <- tree_to_call(tree)
    learnt <- with_learnt_parameters(written, inputs)
    values <- as.double(eval(learnt, inputs, topenv()))
    if (same_values(values, expected)) list(written = written, learnt = learnt) else NULL
  }
  tryCatch(suppressWarnings(try_translation()), error = function(error) NULL)
}

# The formula ----------------------------------------------------------------------------------

# Return a distinct name for each block. R reserves names such as ".", "..." and "..1".
block_labels <- function(blocks) {
  block_names <- vapply(blocks, `[[`, "", "name")
  make.unique(sub("^([.]*|[.][.][0-9]+)$", "X\\1", block_names))
}

# Tell whether a transform can stand in a formula as it is written. It must be a call to a named
# function, since a bare operator would be read as the formula's own. It must have no name in
# backticks, since pls uses a lone term's label as a regular expression.
can_stand_in_formula <- function(written) {
  is.call(written) && grepl("^[[:alpha:]][^`]*[)]$", deparse1(written))
}

# Return what stands for each block in the formula: its transform, or else its label. With
# `write_interactions`, an interaction is written as a:b if it is exactly the product of the
# blocks a and b, as it is unless missing values were imputed.
formula_symbols <- function(blocks, labels, write_interactions) {
  symbols <- lapply(labels, as.name)
  for (k in seq_along(blocks)) {
    variables <- blocks[[k]]$terms[[1]]
    if (length(blocks[[k]]$terms) > 1 || !is.list(variables)) next
    if (length(variables) == 1) {
      written <- variables[[1]]$calls$written
      if (can_stand_in_formula(written) && is.na(position_of(written, symbols))) {
        symbols[[k]] <- written
      }
    } else if (write_interactions) {
      main_effects <- match(vapply(variables, `[[`, "", "label"), labels)
      if (anyNA(main_effects)) next
      product <- Reduce(column_products, lapply(blocks[main_effects], `[[`, "values"))
      if (identical(product, blocks[[k]]$values)) {
        symbols[[k]] <- join_with(":", symbols[main_effects])
      }
    }
  }
  symbols
}

position_of <- function(symbol, symbols) Position(function(known) identical(known, symbol), symbols)

# Join some expressions with an operator, as in a + b + c.
join_with <- function(operator, expressions) {
  Reduce(function(a, b) call(operator, a, b), expressions)
}

# Return the training table, with a column, which may be a matrix, for each block.
training_table <- function(blocks, labels) {
  data <- lapply(blocks, function(block) as_formula_variable(block$values, block))
  for (k in seq_along(blocks)) {
    is_plain_column <- identical(blocks[[k]]$terms, labels[k])
    names(data)[k] <- if (is_plain_column) labels[k] else blocks[[k]]$key
  }
  structure(data, class = "data.frame", row.names = seq_len(NROW(data[[1]])))
}

# Return a formula's terms object, made to read each of our blocks through read_block. R evaluates
# the attribute "predvars" in place of the formula's variables, both to fit and to predict.
terms_that_read_blocks <- function(formula, data, layout) {
  reader <- function(symbol) {
    block <- position_of(symbol, layout$symbols)
    if (!is.na(block)) return(call(".block", block))
    if (identical(symbol, layout$left_side)) {  # Several responses, in cbind().
      return(as.call(c(quote(cbind), setNames(lapply(symbol[-1], reader), layout$response_labels))))
    }
    # The user has added this variable by update(), so R treats it as it would any other.
    makepredictcall(eval(symbol, data, layout$scope), symbol)
  }
  model <- terms(formula, data = data)
  attr(model, "predvars") <- as.call(c(quote(list), lapply(attr(model, "variables")[-1], reader)))
  environment(model) <- layout$scope
  model
}

# Fitting --------------------------------------------------------------------------------------

# Fit by `engine`, which is "plsr", "lars", "glmnet", "lm" or "glm". `responses` and `blocks` are
# lists of blocks, `chosen` numbers the blocks in the model, and `options` are further arguments.
export_fit <- function(engine, responses, blocks, chosen, options) {
  home <- model_environment(responses, blocks, chosen, engine %in% c("lm", "glm"))
  in_home <- function(name) call("$", home, as.name(name))
  if (engine %in% c("lars", "glmnet")) {
    home$x <- blocks[[1]]$values
    colnames(home$x) <- blocks[[1]]$names
    home$y <- drop(sapply(responses, `[[`, "values"))
    if (length(responses) > 1) colnames(home$y) <- sapply(responses, `[[`, "name")
    inputs <- list(x = in_home("x"), y = in_home("y"))
  } else {
    inputs <- list(formula = home$formula, data = in_home("data"))
  }
  # A vector goes into the call by reference, so that the call stays short when it is printed.
  vector_options <- names(options)[lengths(options) > 1]
  list2env(options[vector_options], home)
  options[vector_options] <- lapply(vector_options, in_home)
  eval(as.call(c(in_home(engine), inputs, options)), topenv())
}

# Return an environment with the training `data`, the `formula` of the `chosen` blocks, and a
# wrapper for each fitting function. A fit's call refers to these, so update() works wherever the
# fit goes. Everything in this function's frame is saved with the fit.
model_environment <- function(responses, blocks, chosen, write_interactions) {
  force(write_interactions)  # An unevaluated argument would drag the caller's frame along.
  q <- length(responses)
  blocks <- c(responses, blocks)
  rm(responses)
  labels <- block_labels(blocks)
  symbols <- formula_symbols(blocks, labels, write_interactions)
  for (k in seq_along(blocks)) blocks[[k]]$key <- paste(labels[k], "(design)")
  data <- training_table(blocks, labels)
  for (k in seq_along(blocks)) blocks[[k]]$values <- NULL  # The table now holds them.

  # model.frame evaluates .block(k) inside the table, so that is the caller's frame.
  .block <- function(k) read_block(blocks[[k]], parent.frame())
  if (!is.null(blocks[[length(blocks)]]$is_offset)) {
    symbols[[length(blocks)]] <- call("offset", symbols[[length(blocks)]])
  }
  scope <- list2env(list(.block = .block), parent = topenv())
  left_side <- if (q == 1) symbols[[1]] else as.call(c(quote(cbind), symbols[1:q]))
  right_side <- if (length(chosen) == 0) 1 else join_with("+", symbols[q + chosen])
  formula <- eval(call("~", left_side, right_side), scope)
  layout <- list(symbols = symbols, left_side = left_side, response_labels = labels[1:q],
                 scope = scope)

  lm <- function(formula, data, ...) {
    model <- terms_that_read_blocks(formula, data, layout)
    call_engine(stats::lm, model, match.call(), parent.frame())
  }
  glm <- function(formula, data, ...) {
    model <- terms_that_read_blocks(formula, data, layout)
    call_engine(stats::glm, model, match.call(), parent.frame())
  }
  plsr <- function(formula, data, ..., scale_y = FALSE) {
    model <- terms_that_read_blocks(formula, data, layout)
    fit <- fit_plsr(model, data, scale_y, match.call(), parent.frame())
    with_column_names(fit, model, blocks, symbols)
  }

  # lars and glmnet take a matrix, so their fits get a function that makes it from a table.
  with_newx <- function(fit, call) {
    fit$call <- call
    fit$newx <- function(data) as.matrix(read_block(blocks[[q + 1]], data))
    fit
  }
  lars <- function(x, y, ...) with_newx(lars::lars(x, y, ...), match.call())
  glmnet <- function(x, y, ...) with_newx(glmnet::glmnet(x, y, ...), match.call())
  environment()
}

# Repeat a call to one of our wrappers with R's own function `engine`, and with the terms object
# `model` for its formula. The fit records the wrapper's call, which is what update() repeats.
call_engine <- function(engine, model, wrapper_call, caller) {
  engine_call <- wrapper_call
  engine_call[[1]] <- engine
  engine_call$formula <- model
  engine_call$scale_y <- NULL  # This argument is ours.
  # pls looks for model.frame where it was called from.
  fit <- eval(engine_call, list(model.frame = model.frame), caller)
  fit[["call"]] <- wrapper_call
  fit
}

# Fit by plsr. It cannot standardise the responses, so with `scale_y` they are divided by their
# standard deviations first, and the fit is then put back into their own units.
fit_plsr <- function(model, data, scale_y, wrapper_call, caller) {
  response <- attr(model, "predvars")[[2]]
  y_sd <- apply(as.matrix(eval(response, data, environment(model))), 2, sd, na.rm = TRUE)
  if (scale_y) attr(model, "predvars")[[2]] <- call("scale", response, FALSE, y_sd)
  fit <- call_engine(pls::plsr, model, wrapper_call, caller)
  attr(fit$terms, "predvars")[[2]] <- response
  if (scale_y) in_response_units(fit, y_sd) else fit
}

# Give a PLS fit our names for its columns, which have no backticks, if all its terms are blocks.
with_column_names <- function(fit, model, blocks, symbols) {
  predictors <- attr(model, "variables")[-(1:2)]  # The first two are `list` and the response.
  positions <- vapply(predictors, position_of, 0, symbols)
  has_main_effects_only <- identical(attr(model, "order"), rep(1L, length(positions)))
  if (anyNA(positions) || !has_main_effects_only) return(fit)
  column_names <- unlist(lapply(blocks[positions], `[[`, "names"))
  for (field in c("coefficients", "loadings", "loading.weights", "projection")) {
    rownames(fit[[field]]) <- column_names
  }
  fit
}

# Put a PLS fit of standardised responses back into their own units.
in_response_units <- function(fit, y_sd) {
  fit <- multiply_fields(fit, c("coefficients", "fitted.values", "residuals"), 2, y_sd)
  fit <- multiply_fields(fit, c("Yloadings", "Ymeans"), 1, y_sd)
  fit$validation <- multiply_fields(fit$validation, c("pred", "coefficients"), 2, y_sd)
  fit$validation <- multiply_fields(fit$validation, c("PRESS", "PRESS0", "adj"), 1, y_sd^2)
  if (!is.null(fit$model)) fit$model <- multiply_fields(fit$model, names(fit$model)[1], 2, y_sd)
  fit
}

# Multiply those `fields` that an `object` has by a factor for each response, along a `margin`.
multiply_fields <- function(object, fields, margin, factors) {
  for (field in intersect(fields, names(Filter(length, object)))) {
    # Assigning to [] keeps the field's class and dimension names.
    object[[field]][] <- sweep(as.array(unclass(object[[field]])), margin, factors, "*")
  }
  object
}
