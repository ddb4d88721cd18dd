import re
import subprocess
import sys
from pathlib import Path

import pytest

from dicewatch.cli.main import COMMANDS
from dicewatch.detection.model import DEFAULT_MODEL, format_model, parse_model
from dicewatch.errors import DicewatchError
from dicewatch.options.declaring import options_of
from dicewatch.settings import Settings, load_settings


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_flags_beat_the_environment_which_beats_files(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text(
        "DICEWATCH_LAG=1\r\nDICEWATCH_SHARDS=1\r\nDICEWATCH_ROUTERS=2\r\n", "utf-8-sig"
    )
    (tmp_path / "dicewatch_http_token").write_text("secret\n")
    monkeypatch.setenv("DICEWATCH_LAG", "2")
    monkeypatch.setenv("DICEWATCH_SHARDS", "2")
    settings = load_settings(lag="3", secrets_dir=str(tmp_path))
    assert (settings.lag, settings.shards, settings.routers) == (3, 2, 2)
    assert settings.http_token.get_secret_value() == "secret"
    assert "'secret'" not in repr(settings)


def test_the_env_file_can_name_the_secrets_folder(tmp_path):
    (tmp_path / ".env").write_text(f"DICEWATCH_SECRETS_DIR={tmp_path}\n")
    (tmp_path / "DICEWATCH_HTTP_TOKEN").write_text("secret")
    assert load_settings().http_token.get_secret_value() == "secret"


@pytest.mark.parametrize("spelt", ["0, guest", '["0", "guest"]', '[0, "guest"]'])
def test_lists(spelt, monkeypatch):
    monkeypatch.setenv("DICEWATCH_UNRATED_IDS", spelt)
    assert load_settings().unrated_ids == ["0", "guest"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("lag", "-1"),
        ("visit_gap", "nan"),
        ("fields", "{gambler_id"),
        ("fields", '{"player": "x"}'),
        ("fields", '{"gambler_id": "table_id"}'),
        ("unrated_ids", "[0,"),
        ("bootstrap_servers", "PLAINTEXT://kafka:9092"),
        ("app_id", "a b"),
        ("secrets_dir", "nowhere"),
    ],
)
def test_a_bad_setting_is_named(name, value, monkeypatch):
    monkeypatch.setenv(f"DICEWATCH_{name.upper()}", value)
    with pytest.raises(DicewatchError, match=f"^DICEWATCH_{name.upper()}: [^\n]+$"):
        load_settings()


def test_a_password_is_never_sent_or_shown_by_accident():
    with pytest.raises(DicewatchError, match="DICEWATCH_SECURITY_PROTOCOL") as refusal:
        load_settings(sasl_username="u", sasl_password="hunter2")
    assert "hunter2" not in str(refusal.value)


def test_every_setting_has_help_and_a_line_in_the_docs():
    options = list(options_of(*Settings.__bases__[1:]))
    assert {option.name for option in options} == set(Settings.model_fields)
    assert all(isinstance(option.purpose, str) for option in options)
    docs = (Path(__file__).parents[1] / "docs/settings.md").read_text()
    assert {name.lower() for name in re.findall(r"`DICEWATCH_(\w+)`", docs)} == set(Settings.model_fields)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0.95, 0.05]\n", "[0.9, 0.05]\n", "start sums to 0.95"),
        ("0.1, 0.5]", "0.5]", r"emission\[1\] has 5 entries, not 6"),
        ("0.1, 0.5]", '0.1, "1/0"]', r"emission\[1\]\[5\] is '1/0'"),
        ('"loaded"', '"fair"', "name twice"),
        ("transition", "transitions", "missing required field `transition`"),
        ("states =", "states", "line 1"),
    ],
)
def test_a_bad_model_file_names_the_entry(old, new, message):
    with pytest.raises(DicewatchError, match=message):
        parse_model(format_model(DEFAULT_MODEL).replace(old, new))


def test_a_model_in_json_with_fractions():
    text = """{"states": ["fair", "loaded"], "start": [0.95, 0.05], "transition": [[0.95, 0.05], [0.05, 0.95]],
        "emission": [["1/6", "1/6", "1/6", "1/6", "1/6", "1/6"], [0.1, 0.1, 0.1, 0.1, 0.1, "1/2"]]}"""
    assert parse_model(text) == DEFAULT_MODEL == parse_model(format_model(DEFAULT_MODEL))


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=" ".join)
def test_help_has_examples_and_loads_nothing_slow(command):
    words = [sys.executable, "-X", "importtime", "-m", "dicewatch", *command, "--help"]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "examples:\n  " in result.stdout
    assert not re.search(r"\| +(numpy|numba|pydantic|aiokafka|aiohttp)\n", result.stderr)
