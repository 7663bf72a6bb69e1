"""R, through rpy2. Importing this does not start R."""
