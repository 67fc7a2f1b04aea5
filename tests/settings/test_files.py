import math
import random
from pathlib import Path

import pytest
import yaml

from rollick.errors import UsageError
from rollick.settings import dump_yaml, read_config
from rollick.settings.files import parse_config

EXPECTED = {"out": "runs/café 1", "rate": 0.0001, "net": {"arch": [64, 64], "shared": True}}
SAMPLES = {
    "yaml": "# été\nout: runs/café 1\nrate: 1e-4\nnet:\n  arch: [64, 64]\n  shared: yes\n",
    "toml": '# été\nout = "runs/café 1"\nrate = 1e-4\n[net]\narch = [64, 64]\nshared = true\n',
    "json": '{"out": "runs/café 1",\n"rate": 1e-4,\n"net": {"arch": [64, 64], "shared": true}}\n',
}


def parse(text, suffix="yaml"):
    return parse_config(text.encode(), Path(f"c.{suffix}"))


@pytest.mark.parametrize("suffix", SAMPLES)
def test_encodings_and_line_ends_change_nothing(tmp_path, suffix):
    path = tmp_path / f"mes réglages.{suffix.upper()}"
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"):
        for newline in ("\n", "\r\n", "\r"):
            path.write_bytes(SAMPLES[suffix].replace("\n", newline).encode(encoding))
            assert read_config(path) == EXPECTED


def test_an_old_code_page_is_refused_with_its_line():
    with pytest.raises(UsageError, match=r"line 2: it is not UTF-8 or UTF-16\. Save it as UTF-8"):
        parse_config("seed: 1\r\nout: café\r\n".encode("cp1252"), Path("c.yaml"))


def test_yaml_values_are_what_people_mean():
    meanings = {
        "1e-4": 0.0001,
        "1E6": 1e6,
        "100_000": 100000,
        ".5": 0.5,
        "-.inf": -math.inf,
        "010": 10,
        "0x10": 16,
        "TRUE": True,
        "off": False,
        "None": None,
        "": None,
        "'1e3'": "1e3",
        "1:30": "1:30",
        "100k": "100k",
        "2024-01-02": "2024-01-02",
        "bots:flee": "bots:flee",
        r"C:\runs\a b": r"C:\runs\a b",
    }
    for text, value in meanings.items():
        assert repr(parse(f"key: {text}")["key"]) == repr(value)
    assert parse("on: {no: 1, 0.5: 2}") == {"on": {"no": 1, 0.5: 2}}


@pytest.mark.parametrize("schedule", ["piecewise(0: 1e-3, 1: 0)", "Linear(1, 0, over=50k)"])
def test_a_schedule_needs_no_quotes(schedule):
    text = f"a: {schedule}  # why\nb: {{c: {schedule}, d: [{schedule}]}}\ne: {schedule}"
    assert parse(text) == {"a": schedule, "b": {"c": schedule, "d": [schedule]}, "e": schedule}


def test_aliases_are_copies_and_merged_keys_may_be_overridden():
    data = parse("a: &base {arch: [1], rate: 1}\nb: {<<: *base, rate: 2}")
    assert data["b"] == {"arch": [1], "rate": 2}
    assert data["b"]["arch"] is not data["a"]["arch"]


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("yaml", "a:\n  b: 1\n  'b': 2", "line 3: 'b' is given twice, first on line 2"),
        ("json", '{"b": {"b": "}", "c": 1,\n"\\u0062": 2}}', "'b' is given twice"),
        ("toml", "a = 1\na = 2", "line 2"),
        ("toml", "a = 1\nsteps = 100k", "line 2"),
        ("yaml", "a:\n\tb: 1", "line 2: YAML does not allow a tab"),
        ("yaml", "a: 1\nb:\xa02\nc: 3", r"line [23]: "),
        ("yaml", "a:1\nb: 2", "line 2: .*the space after each colon"),
        ("yaml", "a: {b:1}", "line 1: .*with a space after the colon"),
        ("yaml", "a: 1\n---\nb: 2", "line 2: a second document"),
        ("yaml", "a: [1, 2\nb: 3", "line 2: .*from line 1"),
        ("yaml", 'out: "C:\\users"', "line 1: .*backslash"),
        ("json", '{"out": "C:\\data"}', "line 1: .*backslash"),
        ("json", '{\n// why\n"a": 1}', "line 2: .*The line is '// why'"),
        ("yaml", "a: 1\nb: \x1a", "line 2: character 0x1a"),
        ("yaml", "- a\n- b", "expected settings by name"),
        ("yaml", "a: !!python/name:math.pi ''", "line 1: tags such as"),
        ("ini", "a = 1", r"ends in \.yaml"),
    ],
)
def test_a_mistake_is_named_with_its_line(suffix, text, message):
    with pytest.raises(UsageError, match=rf"^Cannot read c\.{suffix}.*{message}"):
        parse(text, suffix)


LAUGHS = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(20))
PAST_THE_LIMITS = {
    "size": ("yaml", "#" * (2**20 + 1), "at most 1 MiB"),
    "aliases": ("yaml", LAUGHS, "more than 50,000 values"),
    "aliased text": ("yaml", f"a: &a {'x' * 5000}\nb: [{'*a,' * 300}]", "expand to more than 1 MiB"),
    "alias in itself": ("yaml", "a: &a [*a]", "refers to the value that holds it"),
    "alias depth": ("yaml", f"a: &a {'[' * 20}{']' * 20}\nb: {'[' * 20}*a{']' * 20}", "more than 32 levels"),
    "yaml depth": ("yaml", f"a: {'[' * 40}{']' * 40}", "more than 32 levels"),
    "json depth": ("json", "[" * 100_000, "more than 32 levels"),
    "toml depth": ("toml", "a = " + "[" * 100_000, "more than 32 levels"),
    "toml key": ("toml", "a." * 100_000 + "a = 1", "more than 32 levels"),
    "values": ("json", f'{{"a": {[0] * 50_000}}}', "more than 50,000 values"),
    "digits": ("yaml", "a: " + "9" * 5000, "more than 300 digits"),
    "hex digits": ("toml", "a = 0x" + "f" * 5000, "more than 300 digits"),
}


@pytest.mark.parametrize("case", PAST_THE_LIMITS)
def test_a_file_past_a_limit_is_refused(case):
    suffix, text, message = PAST_THE_LIMITS[case]
    with pytest.raises(UsageError, match=message):
        parse(text, suffix)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"Cannot read .*absent\.yaml"):
        read_config(tmp_path / "absent.yaml")


def test_what_is_written_reads_back_here_and_in_standard_yaml():
    texts = ["1e3", "010", "no", "None", "", " a", "1:30", "a: b", "<<", "é\n\x85", "linear(1, 0)", "linear(1), 2"]
    data = {"texts": texts, "by": {text: text for text in texts}, "numbers": [1e-7, 1e22, math.inf, 2**70], "e": {}}
    assert parse(dump_yaml(data)) == yaml.safe_load(dump_yaml(data)) == data


@pytest.mark.parametrize("suffix", SAMPLES)
def test_a_mangled_file_is_read_or_refused_in_one_line(suffix):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        content = bytearray(SAMPLES[suffix].encode())
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(content))
            content[start : start + rng.randint(0, 3)] = rng.choices(b"\0\t\n \"'[]{}:,#&*!|>%<?\\=.-0e\xff", k=2)
        try:
            assert isinstance(parse_config(bytes(content), Path(f"c.{suffix}")), dict)
        except UsageError as error:
            assert len(str(error).splitlines()) == 1
            refused += 1
    assert 0 < refused < 300
