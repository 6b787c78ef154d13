"""The examples in the README, the manual and the docstrings run as tests."""

import doctest
import os
import tempfile

import numpy as np
from sybil import Sybil
from sybil.parsers import markdown, rest


def enter_empty_folder(namespace):
    namespace.update(_folder=tempfile.TemporaryDirectory(), _before=os.getcwd())
    os.chdir(namespace["_folder"].name)


def leave_folder(namespace):
    os.chdir(namespace["_before"])
    namespace["_folder"].cleanup()


def in_own_module(example):
    """A docstring sees the names of the module that it is in, and `sj`."""
    import importlib
    from pathlib import Path

    import sojourn

    parts = Path(example.path).with_suffix("").parts
    name = ".".join(parts[len(parts) - parts[::-1].index("src") :]).removesuffix(".__init__")
    for key, value in {**vars(importlib.import_module(name)), "np": np, "sj": sojourn}.items():
        example.namespace.setdefault(key, value)


class DocstringParser(rest.DocTestParser):
    def __call__(self, document):
        for region in super().__call__(document):
            region.evaluator = lambda example, run=region.evaluator: in_own_module(example) or run(example)
            yield region


FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
pages = Sybil(
    [markdown.PythonCodeBlockParser(doctest_optionflags=FLAGS), markdown.SkipParser()],
    patterns=["*.md"],
    setup=enter_empty_folder,
    teardown=leave_folder,
)
source = Sybil([DocstringParser(FLAGS)], path="src", patterns=["*.py"])
pytest_collect_file = (pages + source).pytest()
