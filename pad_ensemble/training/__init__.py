"""The one training loop and the one scoring loop. `scoring` and `levels` need no torch."""
