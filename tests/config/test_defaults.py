"""Tests of the default settings."""

import ast
import inspect

import pytest

from sarjax.config import ModelTypeName, defaults


@pytest.mark.parametrize("model_type", ModelTypeName)
def test_defaults_store_their_model_type(model_type):
    assert defaults.DEFAULTS[model_type]().kind == model_type


def test_defaults_are_independent_between_calls():
    config = defaults.ensemble_defaults()
    config.train.epochs = 1
    config.data.rename.tug = "other"
    assert defaults.network_defaults().train.epochs == 20
    assert not defaults.network_defaults().data.rename


def test_defaults_have_comment_above_every_key():
    source = inspect.getsource(defaults)
    lines = source.splitlines()
    dict_nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Dict)]
    keys = [key for node in dict_nodes for key in node.keys if isinstance(key, ast.Constant)]
    assert [key.value for key in keys if not lines[key.lineno - 2].lstrip().startswith("# ")] == []
