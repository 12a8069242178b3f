import json
import math
from random import Random

import pytest

import tinyenc
from tinyenc import _core

CONFIG = {
    "otype": "Composite",
    "url": "a//b/*c*/ \N{MICRO SIGN}",
    "nested": [{"otype": "Identity", "scale": 0.001, "on": True, "n_dims_to_encode": 2}],
}
TEXTS = {
    "json": """// "unbalanced {
{"otype": /* a
  comment */ "Composite", "url" /**/ : "a//b/*c*/ \N{MICRO SIGN}",
 "nested": [{"otype": "Identity", "scale": 1e-3, "on": true, "n_dims_to_encode": 2}]} // end""",
    "yaml": """---
otype: Composite  # a comment
url: "a//b/*c*/ \N{MICRO SIGN}"
nested:
  - <<: {otype: Identity, scale: 5}
    scale: 1e-3
    on: True
    n_dims_to_encode: 2
""",
    "toml": """otype = "Composite"  # a comment
url = "a//b/*c*/ \N{MICRO SIGN}"
[[nested]]
otype = "Identity"
scale = 1e-3
on = true
n_dims_to_encode = 2
""",
}


@pytest.fixture
def read(tmp_path):
    def read(name, text, key=None):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tinyenc.read_config(tmp_path / name, key)

    return read


@pytest.mark.parametrize("syntax", TEXTS)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_way_of_saving_gives_the_same(read, syntax, newline, encoding):
    assert read(f"c.{syntax}", TEXTS[syntax].replace("\n", newline).encode(encoding)) == CONFIG


@pytest.mark.parametrize(
    "text",
    [
        '{"otype": "Composite", "nested": [{"otype": "Identity", "scale": 2,},],}',
        '{"otype": "Composite", "nested": [{"otype": "Identity", "scale": 2 , /* ] */ } ,\n]}',
        '# a, }\n{"otype": "Composite", # "\r\n"nested": [{"scale": 2, "otype": "Identity",//\n}]}',
        r'{"otype": "Composite", "nested": [{"otype": "Identity", "scale": 2}], "$schema": "\\",}',
    ],
)
def test_python_and_the_core_take_trailing_commas_and_comments(read, text):
    expected = tinyenc.canonicalize(
        3, {"otype": "Composite", "nested": [{"otype": "Identity", "scale": 2}]}
    )
    assert tinyenc.canonicalize(3, read("c.json", text)) == expected
    assert json.loads(_core.parse_encoding(3, text, 1).hyperparams) == expected


def test_a_string_keeps_what_looks_like_a_comma_or_a_comment(read):
    assert read("c.json", r'{"a": ["\",]#", ",}", null,],}') == {"a": ['",]#', ",}", None]}
    with pytest.raises(tinyenc.ConfigError, match=r'got "\\",]#"'):
        _core.parse_encoding(3, r'{"otype": "\",]#",}', 1)


@pytest.mark.parametrize("text", ["{,}", '{"a": [,]}', '{"a": [1,,]}', '{"a":,}', '{"a",}', "{},"])
def test_a_comma_that_follows_no_item_is_an_error(read, text):
    with pytest.raises(tinyenc.ConfigError, match=r"line 1, column \d+: invalid JSON"):
        read("c.json", text)
    with pytest.raises(tinyenc.ConfigError, match=r"line 1, column \d+: invalid JSON"):
        _core.parse_encoding(3, text, 1)


def test_the_suffix_picks_the_syntax(read):
    assert read("c.YML", TEXTS["yaml"]) == read("c.jsonc", TEXTS["json"]) == CONFIG


@pytest.mark.parametrize(
    ("spelling", "value"),
    [
        ("1e-3", 0.001),
        ("1E3", 1000.0),
        ("-.5", -0.5),
        ("2.", 2.0),
        ("1_000", 1000),
        ("0x10", 16),
        ("-.inf", -math.inf),
        ("!!float '1.5'", 1.5),
        ("no", False),
        ("~", None),
        ("", None),
        ("None", "None"),
        ("'16'", "16"),
        ("!!str 16", "16"),
        ("016", "016"),
        ("1:30", "1:30"),
        ("2024-01-02", "2024-01-02"),
        ("!!python/tuple [1]", [1]),
        ("!!python/object/apply:os.getcwd []", []),
    ],
)
def test_yaml_scalars_and_tags(read, spelling, value):
    found = read("c.yaml", f"a: {spelling}")["a"]
    assert (found, type(found)) == (value, type(value))


def test_random_json_is_read_as_python_reads_it(read):
    random = Random(0)
    scalars = [None, True, -0.0, 1e-7, -(2**70), -math.inf, "", '\\"#//*,]', "\U0001f600\n", "NaN"]

    def draw(depth):
        items = [draw(depth - 1) for _ in range(random.randrange(4))] if depth else []
        named = {f"{i}/*": item for i, item in enumerate(items)}
        return random.choice([items, named, random.choice(scalars)])

    for _ in range(200):
        data = {"a": draw(4)}
        comma = random.choice([",", ' /* "] */,', ", // {\n", ",# '\n"])
        text = json.dumps(data, separators=(comma, ":"), ensure_ascii=random.random() < 0.5)
        assert repr(read("c.json", text)) == repr(data)


def test_what_python_and_toml_write_outside_json(read):
    assert read("c.json", json.dumps({"a": math.inf})) == {"a": math.inf}
    assert read("c.json", '{"a": ' + "9" * 5000 + "}") == {"a": math.inf}
    assert read("c.toml", "a = 2024-01-02") == {"a": "2024-01-02"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", '/* a\nb */ {\n  "a": 1\n  "b": 2}', "line 4, column 3: .* expected '}'"),
        ("c.json", '{"a": 1,, // b\n}', "line 1, column 9: invalid JSON"),
        ("c.json", "{'a': 1}", "line 1, column 2: .* expected string"),
        ("c.json", '{"a": True}', "line 1, column 7: .*True"),
        ("c.json", '{"a": 1} /*/', "line 1, column 10: this comment is never closed"),
        ("c.json", '{"a\\x": 1}', "line 1, column 2: .*backslash"),
        (
            "c.json",
            '{"a": {"b": 1},\n "b": 2, "\\u0061": 3}',
            "line 2, column 10: .*'a' is given twice",
        ),
        ("c.json", '{"a": "\xe9"}'.encode("cp1252"), "expected text saved as UTF-8"),
        ("c.json", '{"\xe9": 1 2}', "line 1, column 9: invalid JSON"),
        ("c.json", '{"a": 1}\0', "line 1, column 9: .*NUL"),
        ("c.json", '{"a": NaNa}', "line 1, column 7: invalid JSON"),
        ("c.json", " \n", "the file is empty"),
        ("c.json", "[]", "expected an object with keys, got a list"),
        ("c.yaml", "a: 1\n\tb: 2", r"line 2, column 1: invalid YAML.*\\tb: 2"),
        ("c.yaml", "a:\n  b: 1\n  b: 1", "line 3, column 3: .*'b' is given twice"),
        ("c.yaml", "a: 1\n---\nb: 2", "line 2, column 1: expected one YAML document"),
        ("c.yaml", "a: &a [*a]", "line 1, column 8: this alias"),
        ("c.yaml", "<<: 1", "expected mappings to merge"),
        ("c.yaml", "[1]: 1", "expected a key that is text"),
        ("c.yaml", "a: \0", "invalid YAML: unacceptable character"),
        ("c.yaml", "# nothing", "expected an object with keys, got null"),
        ("c.toml", "a = 1\nb = Linear\n", "invalid TOML.*line 2, column 5"),
        ("c.toml", "a = 1\na = 2\n", "overwrite.*line 2, column 6"),
        ("c.toml", "a = 1\nb = [", "invalid TOML.*end of document"),
    ],
)
def test_faults_name_the_file_and_the_place(read, name, text, message):
    with pytest.raises(tinyenc.ConfigError, match=f"{name}: .*{message}"):
        read(name, text)


def test_parents_are_merge_patches_relative_to_each_file(read, tmp_path):
    (tmp_path / "up").mkdir()
    (tmp_path / "up/root.yaml").write_text("encoding: {a: 1, b: 2, list: [1, 2]}\nloss: {}")
    (tmp_path / "up/base.json").write_text('{"parent": "root.yaml", "encoding": {"a": 3}}')
    child = '{"parent": "up/base.json", "loss": 1, "encoding": {"b": null, "list": [4]}}'
    assert read("c.json", child) == {"encoding": {"a": 3, "list": [4]}, "loss": 1}
    assert read("c.json", child, "encoding") == {"a": 3, "list": [4]}


@pytest.mark.parametrize(
    ("parent", "message"),
    [
        ('{"parent": "./c.json"}', "a cycle of parents: .*c.json -> .*base.json -> .*c.json"),
        ('{"parent": "gone.json"}', "there is no file .*gone.json"),
        ('{"parent": "."}', "there is no file"),
        ('{"parent": "\\u0000"}', "there is no file"),
        ("{\n,", "in .*base.json: line 2, column 1"),
        ("[]", "in .*base.json: expected an object"),
    ],
)
def test_faults_of_parents(read, tmp_path, parent, message):
    (tmp_path / "base.json").write_text(parent)
    with pytest.raises(tinyenc.ConfigError, match=f"parent: {message}"):
        read("c.json", '{"parent": "base.json"}')


def test_a_key_picks_a_part(read):
    text = "parent: null\nmodel: {fields: [{a: 1}, {b: 2}], name: x}"
    assert (
        read("c.yaml", text, "model.fields[1]")
        == read("c.yaml", text, "model.fields.1")
        == {"b": 2}
    )
    for key, message in [
        ("model.field", "model.field: not found; model has the keys fields, name"),
        ("model.fields.2", "model.fields has 2 items"),
        ("model.name", 'model.name: expected an object with keys, got "x"'),
    ]:
        with pytest.raises(tinyenc.ConfigError, match=message):
            read("c.yaml", text, key)
