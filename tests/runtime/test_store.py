import asyncio
import contextlib
import json
import os
import shutil

import pytest

import onmoe
from onmoe.cli import main
from onmoe.runtime import retries
from onmoe.runtime.answers import Wanted
from onmoe.runtime.job import Job
from onmoe.runtime.store import Store
from onmoe.serve.service import Service

PREDICT, LABEL, LEARN = range(3)


@contextlib.contextmanager
def until_killed(path):
    """A service that ends without saving."""
    with Store(path) as store:
        job = Job(store.load() or onmoe.MoEClassifier(seed=0), Wanted.everything("classification"))
        yield Service(job, store, 10, print), store


def ask(service, kind, request):
    return asyncio.run(service.reply(kind, request))


def learn(service, *ids):
    items = [{"id": id, "x": {"a": id}, "y": id % 2} for id in ids]
    return [receipt.learned for receipt in ask(service, LEARN, json.dumps(items).encode())]


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:-3] + bytes(99)])
def test_a_torn_record_costs_only_itself(tmp_path, damage):
    with until_killed(tmp_path / "m") as (service, _):
        learn(service, 1), learn(service, 2)
    (journal,) = tmp_path.glob("*.journal")
    journal.write_bytes(damage(journal.read_bytes()))
    with until_killed(tmp_path / "m") as (service, store):
        assert (store.n_recovered, store.n_torn, learn(service, 1, 2)) == (1, 1, [False, True])
    with until_killed(tmp_path / "m") as (service, _):
        assert service.job.model.n_rows == 2


@pytest.mark.parametrize("has_fork", [True, False])
def test_requests_during_a_checkpoint_are_kept_once(tmp_path, monkeypatch, has_fork):
    if not has_fork:
        monkeypatch.delattr(os, "fork")
    with until_killed(tmp_path / "m") as (service, store):
        ask(service, PREDICT, b'{"id": "a", "x": {}}')
        learn(service, 1)
        monkeypatch.setattr(store, "_trim", lambda _: None)  # As if it were killed just before.
        finish = store.start_saving(service.job)
        learn(service, 2)
        finish()
    assert onmoe.load(tmp_path / "m").n_rows == 1
    with until_killed(tmp_path / "m") as (service, store):
        assert (store.n_recovered, learn(service, 1, 2, 3)) == (1, [False, False, True])
        assert (
            ask(service, LABEL, b'{"id": "a", "y": 1}').learned and service.job.scores.scored == 4
        )


def test_a_failed_checkpoint_keeps_the_model_and_the_journal(tmp_path):
    with until_killed(tmp_path / "m") as (service, store):
        learn(service, 1)
        service.job.model.notes["mine"] = {1}
        with pytest.raises(TypeError, match="JSON"):
            store.start_saving(service.job)()
        learn(service, 2)
    with until_killed(tmp_path / "m") as (service, _):
        assert service.job.model.n_rows == 2


def test_a_journal_is_not_applied_to_another_model_or_checkpoint(tmp_path):
    with until_killed(path := tmp_path / "m") as (service, store):
        shutil.copy(path, tmp_path / "older")
        learn(service, 1)
        store.start_saving(service.job)()
        learn(service, 2)
    for replace in (
        lambda: shutil.copy(tmp_path / "older", path),
        lambda: onmoe.MoEClassifier().save(path),
        path.unlink,
    ):
        replace()
        with pytest.raises(ValueError, match="another model or checkpoint"), Store(path) as store:
            store.load()


def test_what_a_kill_has_left_of_a_save_is_removed(tmp_path):
    for name in ".m.0123abcd.tmp", "..m.0123abcd.tmp.4567cdef.tmp", ".m.mine.tmp":
        (tmp_path / name).touch()
    with Store(tmp_path / "m"):
        assert [path.name for path in tmp_path.glob("*.tmp")] == [".m.mine.tmp"]


def test_a_draft_that_an_orphan_ends_after_the_restart_is_removed_too(tmp_path):
    with until_killed(tmp_path / "m") as (service, _):
        (tmp_path / ".m.0123abcd.tmp").touch()
        service.close()
    assert not list(tmp_path.glob("*.tmp"))


def test_a_run_takes_in_a_killed_servers_journal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with until_killed(tmp_path / "m") as (service, _):
        learn(service, 1, 2)
    (tmp_path / "d.csv").write_text("a,y\n3,1\n")
    assert main(["run", "d.csv", "--resume", "m", "--save", "m"]) == 0
    assert onmoe.load("m").n_rows == 3 and not [*tmp_path.glob("*.journal")]


def test_retries_are_remembered_within_a_bound(monkeypatch):
    monkeypatch.setattr(retries, "REMEMBERED", 100)
    seen = retries.Retries()
    for n in range(1050):
        seen.add([n])
    restored = retries.Retries(seen.saved())
    assert [n for n in range(1050) if n in restored] == list(range(900, 1050))
