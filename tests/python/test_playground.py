"""The playground from the package: served, as one file, and in a notebook."""

import http.client
import json
import re
import subprocess
import sys
import webbrowser
from contextlib import contextmanager
from urllib.parse import urlsplit

import tirlab

PROGRAM = """
@R.function
def main(x: R.Tensor((4,), "float32")):
    return R.tanh(x)
"""


@contextmanager
def running(*arguments, **settings):
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], text=True, **settings)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def served(path):
    with running("tirlab", "serve", path, "--port", 0, stdout=subprocess.PIPE) as server:
        yield server.stdout.readline().strip()


def wait_for_panes(frame, operator):
    for pane, text in [("Source", f"R.{operator}"), ("Typed graph", operator), ("TIR", f"T.{operator}")]:
        frame.get_by_role("region", name=pane, exact=True).get_by_text(text).first.wait_for()


def test_serve_shows_a_file_and_follows_it(page, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM)
    with served(path) as address:
        page.goto(address)
        wait_for_panes(page, "tanh")
        path.write_text(PROGRAM.replace("tanh", "sqrt"))
        wait_for_panes(page, "sqrt")


def test_serve_gives_out_nothing_else(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "other.py").write_text(PROGRAM)

    def status(path, **headers):
        connection = http.client.HTTPConnection(urlsplit(address).netloc)
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status

    with served(tmp_path / "program.py") as address:
        assert address.startswith("http://127.0.0.1:")
        assert status("/program.tirlab") == 200
        assert status("/program.tirlab", Host="example.org") == 403
        for path in ["/other.py", "/../__init__.py", "/%2e%2e/__init__.py", f"/{tmp_path}/other.py"]:
            assert status(path) == 404


def test_show_opens_one_file_in_the_browser(page, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(webbrowser, "open", page.goto)
    tirlab.show(PROGRAM)
    wait_for_panes(page, "tanh")


def test_show_draws_the_panes_inside_a_cell(page, tmp_path, monkeypatch):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cell["source"] = f"import tirlab\ntirlab.show({PROGRAM!r})"
    kernel = {"name": "python3", "display_name": "Python 3"}
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {"kernelspec": kernel}, "cells": [cell]}
    (tmp_path / "look.ipynb").write_text(json.dumps(notebook))
    for variable in ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"]:
        monkeypatch.setenv(variable, str(tmp_path / variable))
    # Left alone, JupyterLab would ask the internet for news and updates.
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    arguments = ["jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", *offline]
    with running(*arguments, cwd=tmp_path, stderr=subprocess.PIPE) as jupyter:
        addresses = (re.search(r"(http://127\S+/lab)(\?token=\w+)", line) for line in jupyter.stderr)
        base, token = next(filter(None, addresses)).groups()
        page.goto(f"{base}/tree/look.ipynb{token}")
        page.get_by_text("| Idle").wait_for()
        page.locator(".jp-Notebook .cm-content").first.click()
        page.keyboard.press("Control+Enter")
        wait_for_panes(page.frame_locator(".jp-OutputArea iframe"), "tanh")
