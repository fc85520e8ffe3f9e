"""`onmoe predict`."""

from typing import Annotated

from onmoe.cli import options
from onmoe.cli.options import Output, Reading


def predict(
    model: options.ModelFile,
    source: options.Source,
    reading: Reading,
    output: Output,
    target: Annotated[
        str | None,
        options.option("The label's column, to leave out; by default the model's.", "COLUMN"),
    ] = None,
    probabilities: options.Probabilities = False,
) -> None:
    """Predict each row of a source with a saved model, which learns nothing."""
    from onmoe.cli.predicting import predict_all

    predict_all(model, source, target, reading, output, probabilities)
