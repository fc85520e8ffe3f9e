"""Runs in CapyMOA's environment, and answers each line of input with a line of JSON."""

import json
import sys
from time import perf_counter
from typing import Any

import capymoa
from capymoa import classifier, regressor
from capymoa.evaluation import prequential_evaluation
from capymoa.stream import ARFFStream


def time(model: Any, stream: ARFFStream) -> dict:
    """MOA's own Java loop. It does not hand back a regressor's predictions."""
    return {"seconds": prequential_evaluation(stream, model).wallclock()}


def predict(model: Any, stream: ARFFStream) -> dict:
    start, predictions = perf_counter(), []
    for row in stream:
        prediction = model.predict(row)
        predictions.append(None if prediction is None else float(prediction))
        model.train(row)
    return {"predictions": predictions, "seconds": perf_counter() - start}


def answer(job: str, learner: str, path: str) -> dict:
    stream = ARFFStream(path)
    schema = stream.get_schema()
    model = getattr(classifier if schema.is_classification() else regressor, learner)(schema=schema)
    try:
        return {"time": time, "predict": predict}[job](model, stream)
    except Exception as error:  # From Java, such as SAM-kNN's on missing values
        return {"error": str(error)}


if __name__ == "__main__":
    if capymoa.__version__ != sys.argv[1]:
        sys.exit(f"Found capymoa {capymoa.__version__}, not {sys.argv[1]}")
    for line in sys.stdin:
        print("\n" + json.dumps(answer(*json.loads(line))), flush=True)
