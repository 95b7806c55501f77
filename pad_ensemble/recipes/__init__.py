"""Recipes: TOML files, validated into typed objects. The built-in ones ship inside this package."""
