"""From a formula and a DataFrame to arrays and names. The only user of patsy."""
