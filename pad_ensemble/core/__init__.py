"""What every other package builds on: errors, settings, array types, fingerprints and safe files."""
