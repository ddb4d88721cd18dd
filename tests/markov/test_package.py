import doctest
import re
import subprocess
import sys

import pytest

import dicewatch
from tests.markov.oracles import ROOT


def modules_after(statement):
    script = f"import sys; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_the_package_loads_nothing_slow():
    assert not modules_after("import dicewatch") & {"numpy", "numba"}


def test_the_library_loads_no_kafka_or_web_code():
    loaded = modules_after("from dicewatch import *")
    assert "dicewatch.markov.streaming" in loaded
    assert not loaded & {"aiokafka", "aiohttp", "confluent_kafka", "prometheus_client", "pydantic"}


def test_names_are_listed_and_others_are_missing():
    assert set(dicewatch.__all__) <= set(dir(dicewatch))
    with pytest.raises(AttributeError, match="Hmm"):
        _ = dicewatch.Hmm


def test_the_manuals_examples_print_what_they_show():
    page = (ROOT / "docs" / "library.md").read_text(encoding="utf-8")
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", page, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, "library.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted > 0
    assert failed == 0
