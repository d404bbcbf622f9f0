"""A service with no dependency, so that it starts quickly. The prompt picks what it does."""

import json
import os
import socket
import sys
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def ask(prompt):
    url = urlsplit(os.environ["ANTHROPIC_BASE_URL"])
    body = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": prompt}]}
    connection = HTTPConnection(url.netloc)
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
    connection.request("POST", f"{url.path}/v1/messages", json.dumps(body), headers)
    return json.load(connection.getresponse())["content"][0]["text"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        prompt = json.loads(self.rfile.read(int(self.headers["content-length"])))["message"]
        if prompt == "die":
            print("out of cheese")
            os._exit(7)
        if prompt == "hang":
            open("hanging", "w").close()  # noqa: PTH123
            time.sleep(60)
        answer = json.dumps({"answer": f"{ask(prompt)} {os.environ.get('SHOP', '')}".strip()}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)
        if prompt == "follow up":
            threading.Timer(0.02, ask, ["afterwards"]).start()


if __name__ == "__main__":
    with open("pids", "a") as pids:  # noqa: PTH123
        print(os.getpid(), file=pids)
    if "warm" in sys.argv:
        ask("warm up")
    socket.getfqdn = str  # The server would look its own name up.
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
