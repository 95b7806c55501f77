"""Lets an editable install find these recipes as a part of `pad_ensemble.recipes`."""
