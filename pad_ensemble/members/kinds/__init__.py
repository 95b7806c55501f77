"""One module per kind of member. Each has `KIND`, a subclass of `Member`."""
