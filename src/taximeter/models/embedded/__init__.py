"""A real model with no key: fetched once, converted to GGUF and served by llama.cpp on a loopback port."""
