"""From images to decisions: bundles, the ensemble, the cascade and the quality check. No torch, no pandas."""
