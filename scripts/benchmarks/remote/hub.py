"""Serves a directory from the tests' mock of the Hub, and counts as their proxy does."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from hub_mock import HubMock
from mock_server import Reply, Request

REPOSITORY = "bench/tables"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("directory", type=Path)
    parser.add_argument("--latency", type=float, required=True)
    arguments = parser.parse_args()
    paths = (path for path in arguments.directory.rglob("*") if path.is_file())
    files = {str(path.relative_to(arguments.directory)): path.read_bytes() for path in paths}
    sizes: list[int] = []

    def delayed(answer: Callable[[Request], Reply], request: Request) -> Reply:
        time.sleep(arguments.latency)
        reply = answer(request)
        sizes.append(len(reply.body) if request.method != "HEAD" else 0)
        return reply

    with HubMock(REPOSITORY, files, page_size=1000) as mock:
        for server in mock.hub, mock.network:
            server.answer = partial(delayed, server.answer)
        print(mock.endpoint, flush=True)
        for _ in sys.stdin:
            taken, sizes = sizes, []
            print(json.dumps({"requests": len(taken), "bytes": sum(taken)}), flush=True)


if __name__ == "__main__":
    main()
