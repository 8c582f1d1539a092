"""Lays a model out as every benchmark takes it: a folder with model.onnx, and inputs.npz keyed by name."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from models import Model


def write(model: Model, folder: Path) -> None:
    onnx.save(model.proto, folder / "model.onnx")
    np.savez(folder / "inputs.npz", allow_pickle=False, **model.feed)


def copy(source: Path, folder: Path) -> None:
    """The peers take inputs by name, so any that are given by position get theirs."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    graph = onnx.load(source / "model.onnx", load_external_data=False).graph
    names = {f"arr_{position}": value.name for position, value in enumerate(graph.input)}
    feed = {names.get(key, key): array for key, array in np.load(source / "inputs.npz").items()}
    np.savez(folder / "inputs.npz", allow_pickle=False, **feed)
