"""One module per strategy. Each names its class as `STRATEGY`."""
