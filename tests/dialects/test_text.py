import pytest
from commands import ROOT
from written_ir import function_text

from castwise.dialects import text
from castwise.errors import Error, IRError, Place
from castwise.ir.op import place_of

SOURCE = function_text({"x": "f32[n]"}, ["sin %x : f32[n]", "reduce add %0 axes [0] : f32"])


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("dialect", ["array", "kernel", "ocl"])
def test_printing_with_locations_is_a_fixed_point(dialect, generic):
    source = (ROOT / f"tests/filecheck/dialects/{dialect}.mlir").read_text(encoding="utf-8")
    module = text.parse(source, 'größe "*/\n\udcff.mlir')
    printed = text.render(module, locations=True, generic=generic)
    again = text.parse(printed, "other.mlir")
    assert text.render(again, locations=True, generic=generic) == printed
    assert text.render(again, locations=True) == text.render(module, locations=True)


@pytest.mark.parametrize(
    "saved",
    [
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.replace("\n", "\r").encode(),
        SOURCE.encode("utf-8-sig"),
        SOURCE.replace("\n", "\r\n").encode("utf-16"),
        SOURCE.replace(" ", "\t").encode(),
        SOURCE.replace("\n", " // größe 数 🙂 \u2028 \x0c more\n").encode(),
        SOURCE.strip().encode(),
    ],
    ids=["crlf", "cr", "bom", "utf-16", "tabs", "comments", "no-last-newline"],
)
def test_any_editors_file_reads_the_same(saved):
    module, plain = text.parse(text.decode(saved, "f")), text.parse(SOURCE)
    assert text.render(module) == text.render(plain)
    lines = [[place_of(op).line for op in each.body.walk()] for each in (module, plain)]
    assert lines[0] == lines[1]


def test_bytes_that_are_no_text_are_located():
    with pytest.raises(IRError, match="f:2:4: this is not text in UTF-8"):
        text.decode(b"// fine\n// \xff", "f")


def test_every_truncation_is_one_located_line():
    source = text.render(text.parse(SOURCE, "a/long/path/" * 5), locations=True)
    for length in range(source.rindex("}")):
        with pytest.raises(Error) as caught:
            text.parse(source[:length], "cut.mlir")
        assert caught.value.place.line <= source.count("\n", 0, length) + 1
        assert caught.value.place.column >= 1
        assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "source",
    [
        "builtin.module {" * 50_000,
        "func.func @f() { kernel.launch [] {" + "kernel.if [] {" * 50_000,
        SOURCE.replace("[n]", "[" + "(" * 50_000 + "n" + ")" * 50_000 + "]"),
        SOURCE.replace("[n]", "[" + "-" * 50_000 + "n]"),
        "#alias = " + "[" * 50_000,
    ],
    ids=["modules", "regions", "parentheses", "signs", "attributes"],
)
def test_deep_nesting_is_refused(source):
    with pytest.raises(IRError, match="nested too deeply"):
        text.parse(source)


def test_an_index_that_multiplies_out_without_end_is_refused():
    product = " * ".join(f"(a{k} + b{k})" for k in range(60))
    with pytest.raises(IRError, match="too large"):
        text.parse(SOURCE.replace("[n]", f"[{product}]"))


def test_a_mistake_is_located_in_the_text_and_not_at_the_ops_python_line():
    printed = text.render(text.parse(SOURCE, "user.py"), locations=True)
    with pytest.raises(IRError) as caught:
        text.parse(printed.replace("axes [0]", "axes [1]"), "edited.mlir")
    assert caught.value.place == Place("edited.mlir", 4, 5)
