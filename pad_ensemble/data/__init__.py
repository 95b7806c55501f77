"""From the files that people have to a manifest and a pixel store."""
