"""One module per command. `pad_ensemble` exports them as its Python API."""
