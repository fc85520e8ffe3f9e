"""The model file, pickle and deep copy."""

import copy
import datetime
import decimal
import enum
import gzip
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import onmoe
from tests.engine.support import dicts, error, fingerprint, loop, stream, trained


@pytest.mark.parametrize("delay", [0, 30])
def test_resuming_in_a_new_process_is_bit_identical(kind, delay, tmp_path):
    X, y = stream(kind, 9000)
    rows = [x | {"town": f"t{i % 7}"} for i, x in enumerate(dicts(X))]
    model = kind(delay=delay)
    model.replay(rows[:5000], y[:5000])
    model.save(tmp_path / "half")
    (tmp_path / "rest").write_bytes(pickle.dumps((rows[5000:], y[5000:])))
    script = """
import onmoe, pickle
model = onmoe.load("half")
model.replay(*pickle.load(open("rest", "rb")))
model.save("resumed")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    model.replay(rows[5000:], y[5000:])
    model.save(tmp_path / "whole")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


def read_only_pickle(model):
    buffers = []
    data = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[bytes(buffer.raw()) for buffer in buffers])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, copy.copy, read_only_pickle])
def test_a_copy_goes_on_learning_independently(kind, duplicate):
    model, (X, y) = trained(kind, 6000, delay=2), stream(kind, 300, seed=3)
    before, other = fingerprint(model), duplicate(model)
    predictions = loop(other, dicts(X), y)
    assert fingerprint(model) == before
    assert loop(model, dicts(X), y) == predictions


def test_labels_parameters_and_notes_come_back_with_their_types(tmp_path):
    labels = [
        True,
        2,
        2.5,
        "2",
        b"x",
        ("a", 1),
        datetime.date(2020, 1, 2),
        decimal.Decimal("7.25"),
        "\udc80",
    ]
    model = onmoe.MoEClassifier(experts=np.int64(3), hidden=20, seed=-5)
    model.learn_many([{"a": i} for i in range(len(labels))], labels)
    model.notes["source"] = ["a.csv", 9]
    model.save(tmp_path / "m")
    loaded = onmoe.load(tmp_path / "m")
    assert [(type(c), c) for c in loaded.classes] == [(type(c), c) for c in labels]
    assert (loaded._get_params(), loaded.notes) == (model._get_params(), model.notes)


def test_a_batch_of_predictions_leaves_the_saved_bytes_as_they_were(kind, tmp_path):
    model = trained(kind, delay=3)
    model.save(tmp_path / "before")
    model.predict_many([dict.fromkeys(range(500), 1.0)])
    model.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_a_new_model_can_be_saved(kind, tmp_path):
    model = kind(delay=2)
    model.save(tmp_path / "m")
    assert fingerprint(onmoe.load(tmp_path / "m")) == fingerprint(model)


def test_a_label_that_needs_pickle_is_named(tmp_path):
    model = onmoe.MoEClassifier()
    model.learn_one({}, enum.Enum("Colour", "RED").RED)
    with pytest.raises(TypeError, match="Colour"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
@pytest.mark.parametrize("reaction", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_write_that_is_cut_short_leaves_the_old_file(tmp_path, reaction):
    trained(onmoe.MoERegressor).save(tmp_path / "m")
    before = (tmp_path / "m").read_bytes()
    script = f"""
import onmoe, resource, signal
model = onmoe.load("m")
signal.signal(signal.SIGXFSZ, signal.{reaction})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
model.save("m")
"""
    assert subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True
    ).returncode
    assert (tmp_path / "m").read_bytes() == before
    assert reaction == "SIG_DFL" or os.listdir(tmp_path) == ["m"]


def test_saving_keeps_the_permissions_and_follows_a_link(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    onmoe.MoERegressor().save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.fixture(scope="module")
def busy_model():
    model = onmoe.MoEClassifier(seed=1, delay=5, memory=128)
    model.replay(*stream(onmoe.MoEClassifier, 1500))
    return model


@pytest.fixture
def saved(busy_model, tmp_path):
    busy_model.save(tmp_path / "m")
    return tmp_path / "m"


def test_damaged_and_foreign_files_are_refused(saved):
    whole = saved.read_bytes()
    flipped = bytearray(whole)
    flipped[len(whole) // 3] ^= 1
    np.savez(saved.with_name("other"), a=np.ones(3))
    foreign = [
        b"",
        b"a,b\n1,2\n",
        pickle.dumps(onmoe.MoEClassifier()),
        saved.with_name("other.npz").read_bytes(),
    ]
    for content in *foreign, whole[:100], whole[:-30], flipped:
        saved.write_bytes(content)
        with pytest.raises(onmoe.ModelFileError, match="not an onmoe model, or is damaged"):
            onmoe.load(saved)


def rewrite(path, change):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(arrays, header)
    with open(path, "wb") as file:
        np.savez(file, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_a_newer_file_says_to_upgrade(saved):
    rewrite(saved, lambda _, header: header.update(version=99))
    with pytest.raises(onmoe.ModelFileError, match=r"version 99.*upgrade"):
        onmoe.load(saved)


FIELDS = {
    "core": "classes labels hidden",
    "features": "count curved dims input_rows eviction_hand",
    "tracked": "flag_row value_row dim knots binned",
    "memory": "recent sampled end concept",
    "memory_rows": "start count expert point target",
    "memory_values": "slot",
    "switching": "count former",
    "routing": "count",
    "experts": "page filled",
    "recent_labels": "last",
    "pool": "most_taught",
    "boosting": "stage output outgoing sampled tried level best bin",
    "trees": "columns rows",
    "keys": "candidates count",
    "histories": "count numbers",
    "derived": "count",
    "waiting": "first last used free queued end",
    "events": "start before after target",
    "queues": "slot",
    "packing": "codes",
    "series": "count horizon slots",
}
ARRAYS = "children point_rows page_owners drawn_places tree_columns sample_places view_slots chosen"
INDICES = [
    *((name, field) for name, fields in FIELDS.items() for field in fields.split()),
    *((name, ...) for name in ARRAYS.split()),
]


@pytest.mark.parametrize("value", [-1_000_003, 1_000_003])
@pytest.mark.parametrize(("name", "field"), INDICES)
def test_an_index_out_of_range_is_refused(saved, name, field, value):
    rewrite(saved, lambda arrays, _: np.copyto(arrays[name][field], np.int64(value), "unsafe"))
    with pytest.raises(onmoe.ModelFileError):
        onmoe.load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda arrays, _: arrays.update(student_weights=arrays["student_weights"][:, 1:]),
        lambda arrays, _: arrays.update(gates=arrays["gates"].astype(float)),
        lambda arrays, _: arrays["tracker_heads"].fill(np.nan),
        lambda arrays, _: arrays.pop("links"),
        lambda _, header: header["labels"].pop(),
        lambda _, header: header["capacities"].update(rows=3000),
        lambda _, header: header["parameters"].update(hidden=["literal", "64"]),
    ],
)
def test_an_inconsistent_file_is_refused(saved, change):
    rewrite(saved, change)
    with pytest.raises(onmoe.ModelFileError):
        onmoe.load(saved)


@pytest.mark.parametrize(
    "file", sorted((Path(__file__).parent / "models").glob("*.gz")), ids=lambda file: file.stem
)
def test_a_file_of_each_version_opens_and_goes_on(file, tmp_path):
    """Each has replayed `stream(kind, 1500)`, and noted its next 20 predictions."""
    (tmp_path / "m").write_bytes(gzip.decompress(file.read_bytes()))
    model = onmoe.load(tmp_path / "m")
    X, y = stream(type(model), 500, seed=9)
    assert model.n_rows == 1500
    # Order-blind answers of a later version leave out the members that read the order of rows.
    assert model.predict_many(X[:20]).tolist() == pytest.approx(
        model.notes["predictions"], abs=0.05
    )
    assert error(type(model), model.replay(X, y), y) < (0.12 if hasattr(model, "classes") else 0.5)
