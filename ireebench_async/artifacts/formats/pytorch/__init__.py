"""What `.pt2` files and transformers models share. Only `in_torch/` imports torch."""
