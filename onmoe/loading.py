"""From a model file to a learner."""

import os

from onmoe import integrity, modelfile, targets
from onmoe.classifier import MoEClassifier
from onmoe.regressor import MoERegressor


def load(path: str | os.PathLike[str]) -> MoEClassifier | MoERegressor:
    """Read a model that `save` wrote. It goes on exactly as if it had never stopped.

    Raises `onmoe.ModelFileError`, a `ValueError`, for a foreign, damaged or newer file.
    """
    contents = modelfile.read(path)
    with modelfile.refusing(path):
        kind = MoEClassifier if contents.state.count("classify") else MoERegressor
        model = kind(**contents.parameters)
        agree = all(
            contents.state["core"][name] == value for name, value in model._settings().items()
        )
        integrity.require(agree, "its parameters do not match its arrays")
    classes = targets.Classes(contents.labels)
    model.__setstate__(
        {
            "_state": contents.state,
            "_classes": classes,
            "_titles": contents.titles,
            "notes": contents.notes,
        }
    )
    return model
