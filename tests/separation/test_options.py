"""The API, the command line and the receipt all follow the one definition of the options."""

import inspect
import json
import pydoc
from dataclasses import fields, replace

import pytest
import typer

import mirkdd
from mirkdd.cli import separation
from mirkdd.separation.job import make_job
from mirkdd.separation.options import ScalarOptions, SeparationOptions

OPTIONS = {option.name: option for option in fields(SeparationOptions)}


@pytest.fixture
def command():
    return typer.main.get_command(separation.app).commands["separate"]


@pytest.mark.parametrize(("name", "positional"), [("separate", ["audio", "out"]), ("separate_all", ["paths", "out"])])
def test_signature_and_help_list_every_option(name, positional):
    function = getattr(mirkdd, name)
    parameters = inspect.signature(function).parameters
    assert [name for name, parameter in parameters.items() if parameter.kind != parameter.KEYWORD_ONLY] == positional
    text = pydoc.render_doc(function, renderer=pydoc.plaintext)
    for option in OPTIONS.values():
        assert parameters[option.name].default == option.default
        assert f"\n    {option.name}\n        {option.doc.splitlines()[0]}" in text


def test_unknown_keyword_raises_type_error():
    with pytest.raises(TypeError, match=r"^separate\(\) .*'notes_onli'"):
        mirkdd.separate("a.wav", notes_onli=True)


def test_command_has_flag_for_each_option_with_same_default(command):
    defaults = {parameter.name: parameter.default for parameter in command.params if parameter.name in OPTIONS}
    assert set(OPTIONS) - set(defaults) == {"classifier"}
    assert all(default is None or default is OPTIONS[name].default for name, default in defaults.items())


def test_format_flags_round_trips_through_command_line(command):
    values = {option.name: True if option.type is bool else 1.25 for option in fields(ScalarOptions)}
    parsed = command.make_context("separate", ["a.wav", "--out", "a", *ScalarOptions(**values).format_flags()]).params
    assert {name: parsed[name] for name in values} == values
    assert ScalarOptions(speed=1, start_s=0).format_flags() == []


def test_run_hash_covers_only_options_that_change_notes():
    def get_receipt(**options):
        return make_job(SeparationOptions(**options)).build_receipt("hash")

    default = get_receipt()
    assert json.dumps(get_receipt(start_s=0, speed=1)) == json.dumps(default)
    assert get_receipt(flac=True) == default | {"flac": True}
    assert get_receipt(tuning_hz=415)["key"] != default["key"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "735383b7bc26fe814444a17601aabf2fac44967b563a7e40eaaa0c081efc2006"),
        (
            {"instruments": "Violin II,violin,cello", "start_s": 1, "end_s": 2.5, "tuning_hz": 415},
            "8889b1f9229c593adfca3e91b8efaa4bf823de6c12c8e0f6c9ab67d365ac10d2",
        ),
    ],
)
def test_run_hash_is_stable(monkeypatch, options, expected):
    """Existing stores and output directories record these hashes, and need them to recognise a repeated run."""
    monkeypatch.setattr("mirkdd.separation.job.engine_hash", lambda: "engine")
    job = make_job(SeparationOptions(**options))
    job = replace(job, knowledge=replace(job.knowledge, model_name="model"))
    assert job.build_receipt("hash")["key"] == expected
