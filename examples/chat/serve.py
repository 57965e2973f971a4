"""python serve.py [PORT]: serves this folder with the two headers that a page needs for threads."""

import sys
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Isolating(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()


def main(port: str = "8000") -> None:
    with ThreadingHTTPServer(("127.0.0.1", int(port)), Isolating) as server:
        print(f"Open http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
