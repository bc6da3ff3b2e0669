"""The cosmic microwave background."""
