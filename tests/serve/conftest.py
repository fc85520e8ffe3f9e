import contextlib
import threading

import pytest

import onmoe
from benchmarks.serve_support import Client
from onmoe.runtime.answers import Wanted
from onmoe.runtime.job import Job, task_of
from onmoe.runtime.store import Store
from onmoe.serve import server
from onmoe.serve.service import Service


@pytest.fixture
def serve(tmp_path):
    """Serves a model from a thread of this process, and gives a client that has `service`."""
    with contextlib.ExitStack() as stack:

        def start(model=None, token=None, quantiles=(), seconds=3600):
            model, said = model or onmoe.MoEClassifier(seed=0), []
            job = Job(model, Wanted.everything(task_of(model), quantiles))
            service = Service(job, stack.enter_context(Store(tmp_path / "m")), seconds, said.append)
            listener = stack.enter_context(server.listen("127.0.0.1", 0, token, "the token"))
            running = server.new_server(service, token)
            thread = threading.Thread(target=running.run, args=[[listener]])
            stack.callback(thread.join)
            stack.callback(setattr, running, "should_exit", True)
            client = Client(listener.getsockname()[1])
            client.service, client.said = service, said
            thread.start()
            return client

        yield start
