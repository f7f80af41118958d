import pytest

from paperaudit.errors import AuditError
from paperaudit.spec import MAX_SPEC_FILE_BYTES, load_spec
from tests.paperaudit.conftest import SPEC_TEXT, format_claim


def write_files(directory, text_by_path):
    for path, text in text_by_path.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    ("old", "new", "claim", "field", "cause"),
    [
        ('"144"', "144", "'squares'", "printed.square", "in quotes"),
        ('"144"', '"1,44"', "'squares'", "printed.square.value", "not a number"),
        ('"144"', '{ value = "145", correct = "144" }', "'squares'", "printed.square", "cause"),
        ('by = "notes"', 'by = "me"', "'primes'", "by", "'paper'"),
        ('"refuted"', '"broken"', "'primes'", "expect", "'holds'"),
        ('where = "§2"', "", "'primes'", "where", "required"),
        ("repair =", "repiar =", "'primes'", "repiar", "not permitted"),
        ('id = "primes"', "", "number 2", "id", "required"),
        ('id = "primes"', 'id = "squares"', "'squares'", "id", "also in"),
        ("12^2", r"\sqare{12}", "'squares'", "statement", "unknown macro"),
        ("repair =", 'tables.t = "t.csv"\nrepair =', "'primes'", "tables.t", "no file"),
        ("repair =", 'rests_on = ["cubes"]\nrepair =', "'primes'", "rests_on", "called 'cubes'"),
        ("repair =", 'rests_on = ["primes"]\nrepair =', "'primes'", "rests_on", "primes → primes"),
        ("[1, 2, 3]", "[1, 2]", "'trial'", "experiment", "3 seeds"),
        ("[1, 2, 3]", "[1, 2, 2]", "'trial'", "experiment.scales.cpu.seeds", "repeated"),
    ],
)
def test_errors_name_file_claim_and_field(tmp_path, old, new, claim, field, cause):
    write_files(tmp_path, {"algebra/sums.toml": SPEC_TEXT.replace(old, new)})
    with pytest.raises(AuditError) as raised:
        load_spec(tmp_path)
    message = str(raised.value)
    assert message.startswith(f"algebra/sums.toml: claim {claim}: field '{field}'")
    assert cause in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[[claim]\n", "line 1"),
        (SPEC_TEXT.encode("utf-16"), "not UTF-8"),
        (b"#" * (MAX_SPEC_FILE_BYTES + 1), "larger than"),
        (b"format = 2", "field 'format'"),
        (b'sources = { paper = "missing" }', "no document has id 'missing'"),
        (SPEC_TEXT.replace('expect = "refuted"', "").encode(), "claim 'primes': give exactly one"),
        (b"", "contains a"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_files_are_rejected(tmp_path, content, cause):
    (tmp_path / "sums.toml").write_bytes(content)
    with pytest.raises(AuditError, match=cause):
        load_spec(tmp_path)


def test_a_file_saved_on_windows_gives_the_same_claims(tmp_path):
    def load_claims(path, **write_options):
        path.parent.mkdir()
        path.write_text(SPEC_TEXT, **write_options)
        return [entry.claim for entry in load_spec(path.parent).entries.values()]

    expected = load_claims(tmp_path / "a/sums.toml", encoding="utf-8")
    assert load_claims(tmp_path / "b/SUMS.TOML", encoding="utf-8-sig", newline="\r\n") == expected


def test_the_experiment_table_of_a_file_gives_defaults_to_its_claims(tmp_path):
    defaults = '[experiment]\nchoices = "Ours."\nrule = "Unused."\nsettings = { a = 1, b = 2 }\n'
    claims = SPEC_TEXT.replace('choices = "None."', "settings = { b = 3 }")
    (tmp_path / "sums.toml").write_text(defaults + claims, encoding="utf-8")
    entries = load_spec(tmp_path).entries
    trial = entries["trial"].claim.experiment
    assert (trial.choices, trial.rule) == ("Ours.", "It holds if it works.")
    assert (trial.settings, entries["primes"].claim.experiment) == ({"a": 1, "b": 3}, None)


def test_spec_files_are_read_from_the_root_and_from_topic_directories(tmp_path):
    paths = {"a": "a.toml", "b": "algebra/flow.toml", "c": "geometry/flow.toml"}
    write_files(tmp_path, {path: format_claim(claim_id) for claim_id, path in paths.items()})
    entries = load_spec(tmp_path).entries
    actual = [(claim_id, entry.relative_path.as_posix()) for claim_id, entry in entries.items()]
    assert actual == list(paths.items())


@pytest.mark.parametrize(
    "path",
    [
        ".hidden.toml",
        ".hidden/a.toml",
        "algebra/.hidden.toml",
        "algebra/nested/a.toml",
        "directory.toml/a.toml",
        "algebra/directory.toml/a.toml",
    ],
)
def test_hidden_paths_nested_directories_and_directories_named_toml_are_skipped(tmp_path, path):
    write_files(tmp_path, {"algebra/sums.toml": format_claim("included"), path: "invalid TOML"})
    assert list(load_spec(tmp_path).entries) == ["included"]


def test_a_duplicate_id_names_both_files_by_their_paths_within_the_spec(tmp_path):
    write_files(tmp_path, dict.fromkeys(["a/flow.toml", "b/flow.toml"], format_claim("x")))
    with pytest.raises(AuditError) as raised:
        load_spec(tmp_path)
    assert str(raised.value) == "b/flow.toml: claim 'x': field 'id': also in a/flow.toml"


def test_a_table_path_is_relative_to_the_spec_directory_and_not_to_its_file(tmp_path):
    claim = format_claim("x") + 'tables.t = "printed/t.csv"'
    write_files(tmp_path, {"algebra/sums.toml": claim, "algebra/printed/t.csv": "1"})
    with pytest.raises(AuditError, match=r"field 'tables\.t': no file 'printed/t\.csv'"):
        load_spec(tmp_path)
    write_files(tmp_path, {"printed/t.csv": "2"})
    assert load_spec(tmp_path).entries["x"].get_table_path("t").read_text() == "2"
