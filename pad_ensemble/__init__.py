"""Face anti-spoofing ensembles."""
