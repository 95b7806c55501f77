"""The stages, and the runner that chains them. `pad_ensemble` exports them as its Python API."""
