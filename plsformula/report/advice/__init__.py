"""The words and plots for what to set (`optimum`) and for why a period differed (`explanation`).

Each gives a `passage.Passage`, which is printed as a summary or shown on the HTML page.
"""
