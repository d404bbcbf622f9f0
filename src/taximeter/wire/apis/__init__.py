"""One module per API: its conversation and its response, streamed or whole."""
