"""The papers' other methods, behind the product's own interfaces. They need the `lab` extra."""
