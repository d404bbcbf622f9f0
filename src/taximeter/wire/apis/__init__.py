"""One module per API: how it is recognised, read, refused and edited."""
