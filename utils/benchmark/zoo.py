"""The models that are measured, and how each is fetched or exported."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Feeds = dict[str, npt.NDArray[Any]]


@dataclass(frozen=True)
class Model:
    write: Callable[[Path], None]
    feeds: Callable[[np.random.Generator], Feeds]
    # Whether a build with dynamic shapes is timed too.
    dynamic: bool = False


def export_timm(name: str, path: Path) -> None:
    import timm
    import torch

    network = timm.create_model(name, pretrained=True).eval()
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(network, example, path, input_names=["image"], verbose=False)


def download(repository: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def image(random: np.random.Generator) -> Feeds:
    return {"image": random.standard_normal((1, 3, 224, 224), dtype=np.float32)}


def tokens(random: np.random.Generator) -> Feeds:
    ids = random.integers(1000, 30000, (1, 128))
    mask = (np.arange(128) < 120).astype(np.int64)[None]
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


MODELS = {
    "resnet18": Model(partial(export_timm, "resnet18.a1_in1k"), image),
    "resnet50": Model(partial(export_timm, "resnet50.a1_in1k"), image),
    "minilm": Model(
        partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), tokens, dynamic=True
    ),
}


def obtain(name: str, write: Callable[[Path], None], cache: Path) -> Path:
    """The model's ONNX file. Its folder appears whole, external data included, or not at all."""
    folder = cache / name
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            unfinished = Path(scratch) / name
            unfinished.mkdir()
            with contextlib.redirect_stdout(sys.stderr):
                write(unfinished / "model.onnx")
            unfinished.rename(folder)
    return folder / "model.onnx"
