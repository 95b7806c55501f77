"""What a member sees of a face. `settings` and `crops` need no torch, so that exports share them."""
