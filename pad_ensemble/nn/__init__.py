"""Networks, layers and losses: tensors in, tensors out."""
