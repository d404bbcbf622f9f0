"""Tells an agent's own breakdown from a check's complaint."""

import re

# A stored trial tells them apart only by these words.
_CRASH = re.compile(r"(turn \d+: )?the agent (raised |gave no reply|timed out after |took longer than its )")


def is_crash(complaint: str) -> bool:
    return _CRASH.match(complaint) is not None
