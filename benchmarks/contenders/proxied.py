"""Run under `taximeter trace`: times calls through the proxy and past it, in turn, and prints the two medians."""

import json
import os
import sys
import time
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlsplit

from sdk_tools import ASSISTANT_TOOLS
from workload import MAX_TOKENS, MODEL, SYSTEM, questions

HEADERS = {"content-type": "application/json", "x-api-key": os.environ["ANTHROPIC_API_KEY"]}


class Route:
    def __init__(self, url):
        self._url = urlsplit(url)
        self._connection = HTTPConnection(self._url.netloc)
        self.seconds = []

    def call(self, body):
        began = time.perf_counter()
        self._connection.request("POST", f"{self._url.path}/v1/messages", body, HEADERS)
        response = self._connection.getresponse()
        answer = response.read()
        self.seconds.append(time.perf_counter() - began)
        if response.status != 200 or b"output_tokens" not in answer:
            sys.exit(f"not an answer: {response.status} {answer!r}")


direct_url, calls, stream = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "stream"
routes = {"direct": Route(direct_url), "proxied": Route(os.environ["ANTHROPIC_BASE_URL"])}
request = {"model": MODEL, "max_tokens": MAX_TOKENS, "system": SYSTEM, "tools": ASSISTANT_TOOLS, "stream": stream}
for question in questions(calls):
    body = json.dumps(request | {"messages": [{"role": "user", "content": question.prompt}]}).encode()
    for route in routes.values():
        route.call(body)
print(json.dumps({name: median(route.seconds) for name, route in routes.items()}))
