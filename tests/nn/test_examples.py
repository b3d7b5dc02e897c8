"""Both examples, at full size."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def main_of(name, *needs):
    for module in needs:
        pytest.importorskip(module)
    return runpy.run_path(str(EXAMPLES / name))["main"]


def test_the_cnn_reads_held_out_digits():
    assert main_of("digits_cnn.py", "sklearn")() >= 0.97


def test_parametric_umap_is_trustworthy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main_of("parametric_umap.py", "sklearn", "matplotlib", "tqdm")() >= 0.93
    assert (tmp_path / "out/parametric_umap.png").read_bytes().startswith(b"\x89PNG")
