"""Data sets by name. Downloads go only to a server that these tests start on loopback."""

import io
import tarfile
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from river import datasets as river

import streams
from streams import Entry, StreamError, catalogue, download, scenarios

ROWS = [({"a": 1}, "u"), ({"a": 2}, "v"), ({"a": 3}, "u")]
DATA = b"1,u\n2,v\n3,u\n"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    fetch = download._fetch

    def fetch_from_loopback(url, path):
        assert url.startswith("http://127.0.0.1:")
        fetch(url, path)

    monkeypatch.setattr(download, "_fetch", fetch_from_loopback)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("ONMOE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ONMOE_DATA", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (body := http.files.get(self.path[1:])) is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body) + http.withheld))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.files, http.withheld, http.url = {}, 0, f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield http
        http.shutdown()


@pytest.fixture
def publish(server, monkeypatch):
    def publish(served, file="toy.data", **details):
        server.files = served
        details |= {"files": (file,), "downloads": {n: f"{server.url}/{n}" for n in served}}
        entry = Entry("toy", "classification", 3, 1, 2, "", "", columns=("a", "target"), **details)
        monkeypatch.setitem(catalogue.PUBLISHED, "toy", entry)

    return publish


def test_a_download_is_cached(publish, server, cache):
    publish({"toy.data": DATA})
    assert list(streams.read("toy")) == ROWS
    server.files = {}
    stream = streams.read("toy")
    assert (list(stream), stream.task, stream.n_rows) == (ROWS, "classification", 3)
    assert stream.files == (cache / "toy" / "toy.data",)


def test_archives_and_separate_labels(publish, cache):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("inner/toy.data", DATA)
    publish({"toy.zip": packed.getvalue()})
    assert list(streams.read("toy")) == ROWS

    members = {"Dataset.spec": b"Attributes:\n1 a u 1..3\n2 y u u v\n", "Dataset.data": DATA}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, body in members.items():
            member = tarfile.TarInfo(f"toy-1/{name}")
            member.size = len(body)
            archive.addfile(member, io.BytesIO(body.replace(b",", b" ")))
    publish({"toy.tar.gz": packed.getvalue()}, "toy-1")
    assert list(streams.read("toy")) == ROWS

    publish({"x.data": b"1\n2\n3\n4\n", "x.labels": b"u\nv\nu\nw\n"}, "toy.rows", pasted=True)
    assert list(streams.read("toy")) == ROWS
    assert {path.name for path in cache.glob("*/*")} == {"toy.data", "toy-1", "toy.rows"}


def test_an_archive_writes_nothing_outside_its_folder(publish, cache):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name in "../stray.data", "toy.data":
            member = tarfile.TarInfo(name)
            member.size = len(DATA)
            archive.addfile(member, io.BytesIO(DATA))
    publish({"toy.tar.gz": packed.getvalue()})
    assert list(streams.read("toy")) == ROWS and not list(cache.rglob("stray.data"))


@pytest.mark.parametrize(
    ("body", "withheld", "cause"),
    [
        (None, 0, "Not Found"),
        (DATA, 5, "Connection broken"),
        (DATA[:8], 0, "has 2 rows"),
        (b"1,1,u\n2,2,v\n3,3,u\n", 0, "has 2 features"),
        (DATA.replace(b"v", b"u"), 0, "has 1 classes"),
        (b"<html>Moved</html>", 0, "rows"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(
    publish, server, cache, body, withheld, cause
):
    publish({"toy.data": body})
    server.withheld = withheld
    with pytest.raises(StreamError, match=cause) as raised:
        streams.read("toy")
    assert not list(cache.iterdir())
    by_hand = cache / "toy" / "toy.data"
    assert f"{server.url}/toy.data as {by_hand}" in str(raised.value)
    by_hand.parent.mkdir()
    by_hand.write_bytes(DATA)
    assert list(streams.read("toy")) == ROWS


def test_a_named_folder_comes_first_and_is_checked(publish, tmp_path, monkeypatch):
    publish({"toy.data": None})
    (tmp_path / "mine" / "uci").mkdir(parents=True)
    (path := tmp_path / "mine" / "uci" / "toy.data").write_bytes(DATA)
    assert list(streams.read("toy", folder=tmp_path / "mine")) == ROWS
    monkeypatch.setenv("ONMOE_DATA", str(tmp_path / "mine"))
    path.write_bytes(DATA * 2)
    with pytest.raises(StreamError, match="has 6 rows, but toy has 3"):
        streams.read("toy")


def test_a_failed_river_download_leaves_nothing(server, tmp_path, monkeypatch):
    monkeypatch.setenv("RIVER_DATA", str(tmp_path))
    server.files = {"electricity.zip": b"not an archive"}
    dataset = river.Elec2()
    dataset.url = f"{server.url}/electricity.zip"
    with pytest.raises(StreamError, match=r"by hand.*electricity\.csv"):
        download.river_dataset("river-elec2", dataset)
    assert not list(dataset.path.parent.iterdir())


def test_names(monkeypatch):
    few = {"abrupt_regression": scenarios.SCENARIOS["abrupt_regression"]}
    monkeypatch.setattr(scenarios, "SCENARIOS", few)  # Listing generates each one.
    stream = streams.read("river-phishing")
    assert list(stream) == list(river.Phishing())
    assert (stream.task, stream.n_rows) == ("classification", 1250)
    assert streams.read("abrupt_regression").task == "regression"
    with pytest.raises(StreamError, match="did you mean elec2"):
        streams.read("elec")
    with pytest.raises(StreamError, match="weather has no download"):
        streams.read("weather")
    entries = streams.datasets()
    assert {"letter", "river-elec2", "abrupt_regression"} <= entries.keys()
    assert all(entry.credit and entry.source and entry.n_rows for entry in entries.values())


def test_every_suite_stream_has_its_counts(shared):
    for path in (shared / "suite").glob("*.csv.gz"):
        assert streams.read(path.name.split(".")[0], folder=path.parent).files == (path,)


@pytest.mark.parametrize("name", ["adult", "krk", "letter", "nursery", "pendigits"])
def test_publishers_files_hold_the_same_rows_as_the_suite(shared, name):
    def rows(folder):
        return Counter((*sorted(x.items()), y) for x, y in streams.read(name, folder=folder))

    assert rows(shared / "originals") == rows(shared / "suite")


@pytest.mark.parametrize("name", ["boston", "covertype_full", "kin-32fh", "pumadyn-32nm"])
def test_other_originals_have_their_counts(shared, name):
    assert streams.read(name, folder=shared / "originals").files


def test_bike_leaves_out_the_columns_that_sum_to_its_target(shared, tmp_path):
    (tmp_path / "hour.csv").symlink_to(shared / "originals/drift/bike_hour.csv")
    suite = streams.read("bike", folder=shared / "suite")
    assert list(streams.read("bike", folder=tmp_path)) == list(suite)
