"""The HTML report: `contents` in, one page out. Nothing here reads a workspace or needs torch."""
