"""A Hugging Face Hub on 127.0.0.1, and a tiny model for it to serve."""

import hashlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import numpy as np
from model2vec import StaticModel
from tokenizers import Tokenizer, models, pre_tokenizers

REVISION = "a" * 40


def save_tiny_model(directory, seed=0):
    """The vectors are long enough for the file to take several download chunks."""
    vocabulary = {"[UNK]": 0, "train": 1, "pizza": 2}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_padding(pad_id=1)
    vectors = np.random.default_rng(seed).normal(size=(3, 30_000)).astype(np.float32)
    StaticModel(vectors, tokenizer).save_pretrained(directory)
    return directory


class MockHub(ThreadingHTTPServer):
    """`fault` is None, an HTTP status, "silent", "portal", "corrupt", "slow" or "truncated"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.directory_by_id = {}
        self.requests = []
        self.fault = None
        self.closed = Event()

    def count_downloads(self, name):
        return sum(method == "GET" and path.endswith(name) for method, path, _ in self.requests)


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path, dict(self.headers)))
        model_id, _, file_path = self.path[1:].partition("/resolve/")
        revision, _, name = file_path.partition("/")
        if hub.fault == "silent":
            hub.closed.wait()
        elif hub.fault == "portal":
            self.send_headers(200, {})
        elif isinstance(hub.fault, int):
            self.send_headers(hub.fault, {})
        elif model_id not in hub.directory_by_id:
            self.send_headers(401, {"X-Error-Code": "RepoNotFound"})
        elif not (path := hub.directory_by_id[model_id] / name).is_file():
            self.send_headers(404, {"X-Error-Code": "EntryNotFound"})
        else:
            with suppress(ConnectionError):
                self.send_file(path, REVISION if revision == "main" else revision)

    do_HEAD = do_GET

    def send_headers(self, status, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def send_file(self, path, revision):
        hub, content = self.server, path.read_bytes()
        is_weights = path.suffix == ".safetensors"
        git_blob = b"blob %d\0%b" % (len(content), content)
        etag = (hashlib.sha256(content) if is_weights else hashlib.sha1(git_blob)).hexdigest()
        headers = {"X-Repo-Commit": revision, "ETag": f'"{etag}"', "Content-Length": len(content)}
        self.send_headers(200, headers)
        if self.command == "HEAD":
            return
        match hub.fault if is_weights else None:
            case "corrupt":
                self.wfile.write(content[:-4] + b"\0\0\0\0")
            case "truncated":
                self.wfile.write(content[: len(content) // 2])
                hub.closed.wait()
            case "slow":
                for start in range(0, len(content), 20_000):
                    self.wfile.write(content[start : start + 20_000])
                    hub.closed.wait(0.05)
            case _:
                self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serve_mock_hub():
    with MockHub() as hub:
        Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.closed.set()
            hub.shutdown()
