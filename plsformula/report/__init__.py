"""Text, tables, plots and the HTML page: frames in, output out."""
