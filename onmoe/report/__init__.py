"""The HTML report of a run: `history` records it, `charts` draws it and `page` writes it."""
