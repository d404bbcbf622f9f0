"""A priced trace of every model call an LLM agent makes, and evals that read it.

The names in `__all__` are the public interface; every module below this one is private.
"""

import lazy_loader

# The names are listed in `__init__.pyi`. Each is loaded on first use, so that importing taximeter stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
