"""Members of every kind behind one interface, and what is done with several of them: scoring, fusing, checking."""
