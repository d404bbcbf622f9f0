"""An OTLP receiver on loopback."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service


def attributes(item):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in item.attributes}


class Collector:
    def __init__(self):
        self.requests = []
        self.headers = {}
        self.status = 200
        self.answering = threading.Event()
        self.answering.set()

    @property
    def spans(self):
        groups = [group for request in self.requests for group in request.resource_spans]
        return [span for group in groups for scope in group.scope_spans for span in scope.spans]

    def total(self, name):
        return sum(attributes(span).get(name, 0) for span in self.spans)

    @contextmanager
    def over_http(self):
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["content-length"])), collector.status
                if not collector.answering.is_set():
                    collector.answering.wait()
                    return
                if status == 200 and self.path == "/v1/traces":
                    collector.headers = self.headers
                    collector.requests.append(service.ExportTraceServiceRequest.FromString(body))
                self.send_response(status)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *arguments):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                self.status = 400
                self.answering.set()
                server.shutdown()

    @contextmanager
    def over_grpc(self):
        import grpc
        from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as stubs

        collector = self

        class Servicer(stubs.TraceServiceServicer):
            def Export(self, request, context):
                collector.requests.append(request)
                return service.ExportTraceServiceResponse()

        server = grpc.server(ThreadPoolExecutor(1))
        stubs.add_TraceServiceServicer_to_server(Servicer(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.stop(None).wait()


def outline(nodes, parent=None, depth=0):
    """An indented tree from (id, parent id, start, name) tuples."""
    own = sorted((node for node in nodes if (node[1] or None) == parent), key=lambda node: node[2])
    return [line for key, _, _, name in own for line in ["  " * depth + name, *outline(nodes, key, depth + 1)]]


DELEGATION = [
    "trial asks",
    "  invoke_agent main",
    "    chat claude-haiku-4-5",
    "    execute_tool research",
    "      invoke_agent subagent",
    "        chat claude-haiku-4-5",
    "        execute_tool search",
    "        chat claude-haiku-4-5",
    "    chat claude-haiku-4-5",
    "    chat claude-haiku-4-5",
    "  invoke_agent judge",
    "    chat judge-model",
]
