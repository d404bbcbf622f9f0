"""The pytest plugin. A session that does not use it loads only `entry`, `hooks`, `flags` and `finding`."""
