"""Each of the inspector's texts is there in both languages."""

import ast
import importlib
import pkgutil
import re
import string
from collections import defaultdict
from pathlib import Path

import pytest

import ferrule
from ferrule.doctor import diagnosis, tools
from ferrule.inspector import chinese
from ferrule.inspector.language import Text, preferred_language, t, translations

SOURCE = Path(ferrule.__path__[0])
AREAS = {
    module.name: importlib.import_module(f"{chinese.__name__}.{module.name}").TEXTS
    for module in pkgutil.iter_modules(chinese.__path__)
}


def nodes(package):
    for file in (SOURCE / package).rglob("*.py"):
        yield from ast.walk(ast.parse(file.read_bytes()))


def fixes():
    found = {fix for *_, fix in diagnosis._FAULTS.values()} | set(tools._FIXES.values())
    for file in ("doctor/checks.py", "inspector/session.py", "inspector/checkup.py"):
        found |= set(re.findall(r' fix = "(.*)"', (SOURCE / file).read_text("utf-8")))
    return found


def fields(template):
    parts = string.Formatter().parse(template)
    return {(name, spec, conversion) for _, name, spec, conversion in parts if name is not None}


@pytest.fixture(scope="module")
def calls():
    """Each call of `t`."""
    found = [node for node in nodes("inspector") if isinstance(node, ast.Call)]
    return [call for call in found if isinstance(call.func, ast.Name) and call.func.id == "t"]


@pytest.fixture(scope="module")
def texts(calls):
    return {call.args[0].value for call in calls if isinstance(call.args[0], ast.Constant)}


def test_only_the_doctors_fixes_are_not_written_out_in_the_call(calls):
    computed = [call for call in calls if not isinstance(call.args[0], ast.Constant)]
    assert [ast.unparse(call) for call in computed] == ["t(fix)"]


def test_each_text_has_its_chinese(texts):
    assert len(texts) > 80
    assert texts - set(translations()) == set()


def test_no_translation_is_unused(texts):
    constants = {node.value for node in nodes("doctor") if isinstance(node, ast.Constant)}
    assert set(AREAS["doctor"]) - constants - fixes() == set()
    assert set(translations()) - set(AREAS["doctor"]) - texts == set()


def test_the_fixes_for_a_connection_or_a_listing_are_translated():
    assert fixes() - set(translations()) == set()


def test_a_text_has_the_same_fields_in_the_call_and_in_both_languages(calls):
    for call in calls:
        given = {keyword.arg for keyword in call.keywords}
        if isinstance(call.args[0], ast.Constant):
            english = call.args[0].value
            assert {name for name, *_ in fields(english) if name} == given, english
            assert fields(translations().get(english, english)) == fields(english), english


def test_areas_do_not_translate_one_text_in_two_ways():
    versions = defaultdict(dict)
    for area, table in AREAS.items():
        for english, translated in table.items():
            versions[english][translated] = area
    assert {english: found for english, found in versions.items() if len(found) > 1} == {}


def test_a_text_changes_its_language_together_with_the_texts_inside_it():
    text = t("Cannot fetch a list: {name}", name=t("Tools"))
    assert text == "Cannot fetch a list: Tools"
    assert text.to("zh") == "无法获取工具列表"
    assert text.to("zh").to("en") == text


def test_a_value_is_neither_translated_nor_filled_in():
    assert Text.of("Connecting to {target}", {"target": "Tools {0}"}, "zh") == "正在连接 Tools {0}"


@pytest.mark.parametrize(
    ("header", "language"),
    [("zh-CN,zh;q=0.9,en;q=0.8", "zh"), ("de, ZH-tw;q=0.5", "zh"), ("en,zh", "en"), ("", "en")],
)
def test_the_browser_chooses_the_first_language(header, language):
    assert preferred_language(header) == language
