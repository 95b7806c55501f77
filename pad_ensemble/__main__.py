"""`python -m pad_ensemble`, which is also how torchrun starts it."""

from pad_ensemble.cli import main

main()
