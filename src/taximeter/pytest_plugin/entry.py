"""The entry point. pytest loads it wherever taximeter is installed, so it must not break one that is too old."""

import pytest

pytest_plugins = ["taximeter.pytest_plugin.hooks"] if getattr(pytest, "version_tuple", (0,))[0] >= 8 else []
