# Reading the data sets of R's packages, for datasets.py.

# data() lists a data set as "name", or as "name (file)" if it is loaded from a file of another name.
listed_datasets <- function(package) utils::data(package = package)$results[, "Item"]

without_file <- function(listed) sub(" .*", "", listed)

# Return the names of a package's data sets, or NULL if the package is not installed.
dataset_names <- function(package) {
  if (!nzchar(system.file(package = package))) return(NULL)
  without_file(listed_datasets(package))
}

# Return a data set's `columns`, and its `rows`' names if they are more than the default numbers.
dataset_columns <- function(name, package) {
  listed <- listed_datasets(package)
  entry <- listed[without_file(listed) == name][1]
  file <- sub("^.*\\((.*)\\)$", "\\1", entry)
  loaded <- new.env()  # This keeps the data out of the user's workspace.
  utils::data(list = file, package = package, envir = loaded)
  table_columns(loaded[[name]])
}

# The same for a data frame, a matrix or a vector. `kind` says which it is.
table_columns <- function(object) {
  kind <- if (is.null(dim(object))) "vector" else if (is.null(colnames(object))) "array" else "table"
  frame <- as.data.frame(object)
  has_row_names <- .row_names_info(frame) > 0
  list(
    kind = kind,
    columns = lapply(flatten_columns(frame), describe_column),
    rows = if (has_row_names) rownames(frame) else NULL
  )
}

# Return a data frame's columns as vectors. A matrix column M becomes the columns M.a, M.b...
flatten_columns <- function(frame) {
  columns <- list()
  for (label in names(frame)) {
    value <- frame[[label]]
    if (is.matrix(value)) {
      suffixes <- if (is.null(colnames(value))) seq_len(ncol(value)) else colnames(value)
      for (j in seq_along(suffixes)) {
        columns[[paste0(label, ".", suffixes[j])]] <- unclass(value)[, j]
      }
    } else {
      columns[[label]] <- value
    }
  }
  columns
}

# Return a column as numbers or text, with what Python needs to restore a factor or a logical.
describe_column <- function(column) {
  # as.character would write a midnight without its time, and so in another format.
  if (inherits(column, "POSIXt")) column <- format(column, "%Y-%m-%d %H:%M:%OS3")
  is_number <- is.numeric(column) || is.logical(column)
  list(
    values = if (is_number) as.double(column) else as.character(column),
    levels = levels(column),
    logical = is.logical(column)
  )
}
