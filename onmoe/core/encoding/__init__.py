"""From a row of raw values to the inputs of the members."""
