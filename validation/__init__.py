"""The live checks against R, and what records R's answers for the tests."""
