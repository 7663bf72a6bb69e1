"""The tests. As a package of its own it comes before any `tests` that another one installs."""
