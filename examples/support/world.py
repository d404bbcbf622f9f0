"""Each trial's own database, and the checks on what the agent leaves in it."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

SHOP = """
CREATE TABLE orders (id TEXT PRIMARY KEY, email TEXT, status TEXT);
CREATE TABLE outbox (recipient TEXT, subject TEXT);
INSERT INTO orders VALUES ('A-100', 'bo@example.test', 'arrives on Friday'), ('A-200', 'ada@example.test', 'damaged');
"""


def shop():
    with TemporaryDirectory() as folder:
        path = Path(folder, "shop.db")
        with closing(sqlite3.connect(path)) as database:
            database.executescript(SHOP)
            yield {"SHOP_DB": path, "database": database}  # The service gets the path as an environment variable.


def refunded(trace, reply, state, orders):
    found = [order for (order,) in state["database"].execute("SELECT id FROM orders WHERE status = 'refunded'")]
    assert found == orders, f"the refunded orders are {found}, not {orders}"


def outbox_is_empty(trace, reply, state):
    sent = state["database"].execute("SELECT * FROM outbox").fetchall()
    assert not sent, f"the outbox holds {sent}"
