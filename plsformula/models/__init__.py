"""The models and their labelled results."""
