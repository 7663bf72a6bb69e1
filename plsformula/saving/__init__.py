"""A model as a JSON file, and back. docs/model-file.md describes the format."""
