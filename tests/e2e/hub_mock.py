"""One repository or bucket of the Hugging Face Hub, and its content network, on loopback."""

import hashlib
import json
import re
from functools import lru_cache
from urllib.parse import parse_qs, quote, unquote

from mock_server import MockServer, Reply, file_reply

LARGE = 1000  # from this size on a repository's file is served by the content network
ROUTE = re.compile(
    r"(?P<api>/api/resolve-cache|/api)?(?:/(?P<kind>datasets|models|spaces|buckets))?/(?P<name>[^/]+/[^/]+)"
    r"(?:/(?P<action>resolve|tree|revision|paths-info))?(?:/(?P<rest>.*))?"
)


def refusal(status, code):
    return Reply(status, json.dumps({"error": code}), {"X-Error-Code": code})


def json_reply(value, headers=()):
    return Reply(200, json.dumps(value), {"Content-Type": "application/json", **dict(headers)})


@lru_cache
def object_id(data):
    return (hashlib.sha256 if len(data) >= LARGE else hashlib.sha1)(data).hexdigest()


@lru_cache
def etag_of(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


@lru_cache
def xet_hash(data):
    return hashlib.blake2s(data).hexdigest()


class HubMock:
    """A context manager. `files` maps paths to bytes; with a `token` the repository is private."""

    def __init__(self, repository, files, token=None, revision="main", page_size=3, kind="datasets"):
        self.repository, self.token, self.kind = repository, token, kind
        self.revision, self.page_size = revision, page_size
        self.commits, self.contents = {}, {}
        self.push(files)
        self.signature = 1  # changing it expires the addresses handed out so far
        self.spent_quotas = {}  # "api" or "resolvers": the seconds until it is said to be renewed
        self.next_replies = []
        self.after_answer = lambda request: None
        self.hub, self.network = MockServer(self._answer), MockServer(self._serve_content)
        self.endpoint = self.hub.endpoint

    def __enter__(self):
        self.hub.__enter__()
        self.network.__enter__()
        return self

    def __exit__(self, *_):
        self.hub.__exit__()
        self.network.__exit__()

    def push(self, files):
        """Makes a commit that holds just these files."""
        commit = hashlib.sha1(repr(sorted((path, object_id(data)) for path, data in files.items())).encode())
        self.contents |= {xet_hash(data): data for data in files.values()}
        self.commits[commit.hexdigest()] = files
        self.head = commit.hexdigest()

    def _answer(self, request):
        if self.next_replies:
            return self.next_replies.pop(0)
        quota = "resolvers" if "/resolve" in request.target else "api"
        if seconds := self.spent_quotas.get(quota):
            return Reply(429, headers={"RateLimit": f'"{quota}";r=0;t={seconds}'})
        reply = self._route(request)
        reply.headers["RateLimit"] = f'"{quota}";r=499;t=300'
        self.after_answer(request)
        return reply

    def _route(self, request):
        route = ROUTE.fullmatch(request.target.partition("?")[0])
        if not route or (route["kind"] or "models") != self.kind:
            return Reply(404)
        if route["name"].lower() != self.repository.lower():
            return refusal(401, "RepoNotFound")
        if route["name"] != self.repository:
            return Reply(307, headers={"Location": request.target.replace(route["name"], self.repository)})
        if self.token and request.headers["Authorization"] != f"Bearer {self.token}":
            return refusal(401, "RepoNotFound")

        place = route["api"], route["action"], request.method.replace("HEAD", "GET")
        commit, path = self.head, route["rest"] or ""
        if self.kind != "buckets" and path:
            revision, _, path = path.partition("/")
            commit = self.head if unquote(revision) == self.revision else revision
            if commit not in self.commits:
                return refusal(404, "RevisionNotFound")
        files, path = self.commits[commit], unquote(path)
        if place == ("/api", "tree", "GET"):
            return self._tree(request, files, path)
        if place == ("/api", "paths-info", "POST"):
            return self._paths_info(request, files)
        if place == ("/api", None, "GET") or (place == ("/api", "revision", "GET") and self.kind != "buckets"):
            bucket = {"createdAt": "2026-01-01T00:00:00.000Z", "size": 0, "totalFiles": len(files)}
            details = bucket if self.kind == "buckets" else {"sha": commit}
            return json_reply({"id": self.repository, "private": bool(self.token), **details})
        if place in ((None, "resolve", "GET"), ("/api/resolve-cache", None, "GET")):
            if path not in files:
                return refusal(404, "EntryNotFound")
            return self._file(request, commit, path, is_cached=bool(route["api"]))
        return Reply(404)

    def _file(self, request, commit, path, is_cached):
        data = self.commits[commit][path]
        etag = f'"{object_id(data)}"'
        signed = f"{self.network.endpoint}/{xet_hash(data)}?signature={self.signature}"
        stored = {"X-Linked-Size": len(data), "Location": signed}
        if self.kind == "buckets":
            token_route = f"{self.endpoint}/api/buckets/{self.repository}/xet-read-token"
            return Reply(302, b"", {**stored, "X-Xet-Hash": xet_hash(data), "X-Xet-Refresh-Route": token_route})
        linked = {"X-Repo-Commit": commit, "X-Linked-Etag": etag}
        if len(data) >= LARGE:
            return Reply(302, b"", linked | stored)
        if is_cached:
            return file_reply(request, data, {"X-Repo-Commit": commit, "ETag": etag})
        location = f"/api/resolve-cache/{self.kind}/{self.repository}/{commit}/{quote(path)}"
        return Reply(307, b"", {**linked, "Location": location})

    def _serve_content(self, request):
        if request.query["signature"] != str(self.signature):
            return Reply(403)
        data = self.contents[request.path[1:]]
        return file_reply(request, data, {"ETag": etag_of(data)})

    def _entry(self, files, path):
        if path not in files:
            return {"type": "directory", "oid": object_id(path.encode()), "size": 0, "path": path}
        data = files[path]
        entry = {"type": "file", "size": len(data), "path": path}
        if self.kind == "buckets":
            return entry | {"xetHash": xet_hash(data)}
        if len(data) >= LARGE:
            entry["lfs"] = {"oid": object_id(data), "size": len(data), "pointerSize": 130}
        return entry | {"oid": hashlib.sha1(data).hexdigest()}

    def _paths_info(self, request, files):
        paths = parse_qs(request.body.decode())["paths"]
        known = [path for path in paths if any(f"{name}/".startswith(f"{path}/") for name in files)]
        return json_reply([self._entry(files, path) for path in known])

    def _tree(self, request, files, directory):
        is_bucket = self.kind == "buckets"
        prefix = directory and directory + "/"
        recursive = request.query.get("recursive", str(is_bucket)).lower() == "true"
        paths = set()
        for parts in (path.removeprefix(prefix).split("/") for path in files if path.startswith(prefix)):
            paths |= {prefix + "/".join(parts[: depth + 1]) for depth in range(len(parts) if recursive else 1)}
        if is_bucket:  # it matches the prefix as text, and has no directories but those of a shallow listing
            paths |= {path for path in files if path.startswith(directory) and not path.startswith(prefix)}
            paths = paths & set(files) if recursive else paths
        elif not paths:
            return refusal(404, "EntryNotFound")
        start = int(request.query.get("cursor", 0))
        end = start + self.page_size
        following = f"{self.endpoint}{request.target.partition('?')[0]}?recursive={recursive}&cursor={end}"
        headers = {"Link": f'<{following}>; rel="next"'} if end < len(paths) else {}
        return json_reply([self._entry(files, path) for path in sorted(paths)[start:end]], headers)
