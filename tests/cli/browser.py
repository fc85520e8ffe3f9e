"""A report as a real browser shows it."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1100,900 --dump-dom"
)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.headings, self.text = [], [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data
        if self.tags[-1:] == ["h2"]:
            self.headings.append(data)


def show(address, folder):
    """The page once it has loaded. Its picture is `folder / "shown.png"`."""
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    flags = FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={folder / 'profile'}", f"--screenshot={folder / 'shown.png'}"]
    done = subprocess.run([browser, *flags, address], capture_output=True, text=True, timeout=120)
    return Page(done.stdout)
