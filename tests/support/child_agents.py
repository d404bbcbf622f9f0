"""What a child process runs. It imports only the standard library, so that it starts quickly."""

import http.client
import json
import os
import socket
import sys
from contextlib import closing
from urllib.parse import urlsplit


def ask(prompt, base_url=None):
    url = urlsplit(base_url or os.environ["ANTHROPIC_BASE_URL"])
    body = {"model": "claude-haiku-4-5", "max_tokens": 99, "messages": [{"role": "user", "content": prompt}]}
    key = os.environ.get("ANTHROPIC_API_KEY", "")
    with closing(http.client.HTTPConnection(url.netloc)) as connection:
        connection.request("POST", f"{url.path}/v1/messages", json.dumps(body), {"x-api-key": key})
        return connection.getresponse().read().decode()


def connect():
    url = urlsplit(os.environ["ANTHROPIC_BASE_URL"])
    socket.create_connection((url.hostname, url.port)).close()


if __name__ == "__main__":
    print(ask(sys.argv[1]))
