"""Tests of source hashes, which runs store."""

import pytest

from sarjax import registry

SOURCE = """
import dataclasses

from sarjax import Chips

SCALE = 2.0


def scale_values(values):
    return SCALE * values


def compute_loss(logits, labels, power=2):
    return scale_values(logits - labels) ** power


@dataclasses.dataclass
class Learner:
    depth: int = 3

    def fit(self, x, y):
        return Chips, compute_loss(x, y)
"""
# Computed by sarjax 0.2.0. `Learner` refers to `Chips`, which must count as library code.
EXPECTED_HASHES = {"compute_loss": "a384d5b44f3c8f60c6cf6858", "Learner": "a8f9dbfdf7562a7183eb7eb8"}


def compute_hashes(directory, source):
    path = directory / "hashed.py"
    path.write_text(source)
    with registry.load_code_files([path]):
        return registry.compute_source_hashes(*EXPECTED_HASHES)


def test_source_hash_matches_version_0_2(tmp_path):
    assert compute_hashes(tmp_path, SOURCE) == EXPECTED_HASHES


def test_source_hash_ignores_comments_and_docstrings(tmp_path):
    source = SOURCE.replace("    return SCALE", '    """A docstring."""\n    # A comment.\n    return SCALE')
    assert compute_hashes(tmp_path, source) == EXPECTED_HASHES


@pytest.mark.parametrize(("old", "new"), [("2.0", "3.0"), ("SCALE * values", "SCALE + values"), ("power=2", "power=3")])
def test_source_hash_depends_on_referenced_code(tmp_path, old, new):
    assert compute_hashes(tmp_path, SOURCE.replace(old, new))["Learner"] != EXPECTED_HASHES["Learner"]
