import re
import subprocess
import sys

import pytest
from commands import command, environment
from written_ir import function_text

from castwise.passes.pipeline import PASSES
from castwise.passes.promote_types import PromoteTypes
from castwise.tools.opt import ALL_PASSES

GOOD = function_text({"x": "f32[n]", "k": "i8[n]"}, ["add %x, %k : f32[n]"])
BAD = GOOD.replace("%x, %k :", "%x :")
CAUSE = "error: 'array.add' takes 2 operand(s), not 1"


def opt(*arguments, stdin=GOOD):
    return command("castwise-opt", *arguments, stdin=stdin)


def test_a_file_standard_input_and_o_agree(tmp_path):
    (tmp_path / "in.txt").write_text(GOOD)
    assert opt(tmp_path / "in.txt", "-p", "promote-types", "-o", tmp_path / "out") == (0, "", "")
    written = (tmp_path / "out").read_text()
    assert "array.cast %k" in written
    assert opt("-p", "promote-types") == opt("-", "-p", "promote-types") == (0, written, "")


def test_a_real_process_gives_one_line_and_a_failing_status():
    arguments = [sys.executable, "-m", "castwise.tools.opt"]
    done = subprocess.run(arguments, input=BAD, capture_output=True, text=True, env=environment())
    assert (done.returncode, done.stdout, done.stderr) == (1, "", f"<stdin>:3:3: {CAUSE}\n")


def test_a_failure_leaves_the_output_file_alone(tmp_path):
    (tmp_path / "out").write_text("before")
    assert opt("-o", tmp_path / "out", stdin=BAD).status == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


def test_pieces_keep_their_line_numbers_and_go_on_after_a_failure():
    status, out, err = opt("--split-input-file", stdin="// -----\n".join([GOOD, BAD, GOOD]))
    assert (status, out.count("func.func"), err) == (1, 2, f"<stdin>:9:3: {CAUSE}\n")


def test_verify_diagnostics_without_comments_prints_the_error():
    assert opt("--verify-diagnostics", stdin=BAD) == (0, f"<stdin>:3:3: {CAUSE}\n", "")


@pytest.mark.parametrize(
    ("source", "comment", "complaints"),
    [
        (BAD, "@+3 {{takes 2}}", []),
        (GOOD, "@+3 {{takes 2}}", ["was not produced"]),
        (BAD, "@+2 {{takes 2}}", ["was not produced", "unexpected error"]),
        (BAD, "@+3 {{takes 3}}", ["was not produced", "unexpected error"]),
    ],
    ids=["met", "no-error", "wrong-line", "wrong-text"],
)
def test_verify_diagnostics_holds_errors_to_the_comments(source, comment, complaints):
    status, _, err = opt("--verify-diagnostics", stdin=f"// expected-error {comment}\n{source}")
    assert status == bool(complaints)
    assert re.findall("was not produced|unexpected error", err) == complaints


def test_the_pipeline_prints_after_each_of_its_passes():
    status, out, err = opt("-p", "opencl-pipeline{target=mali}", "--print-ir-after-all")
    assert status == 0
    assert re.findall("// IR after (.*)", err) == [each.name for each in PASSES]
    assert err.strip().endswith(out.strip())


def test_help_describes_every_pass():
    status, out, _ = opt("--help")
    assert status == 0
    for each in ALL_PASSES:
        assert re.search(rf"\n  {each.name}(\{{.*\}})?\n      [A-Z]", out)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.mlir"], "absent.mlir: No such file"),
        (["-o", "absent/out"], "absent/out: No such file"),
        (["-p", "fold"], "unknown pass 'fold'; choose from promote-types"),
        (["-p", "fuse{"], "cannot read the passes"),
        (["-p", "promote-types{speed=9}"], "bad options for promote-types"),
        (["-p", "opencl-pipeline{target=abacus}"], "unknown target 'abacus'"),
        (["-p", "fuse"], "run promote-types before fuse"),
        (["-t", "opencl"], "add -p opencl-pipeline"),
    ],
)
def test_misuse_gets_one_line(arguments, cause):
    status, out, err = opt(*arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err


def test_a_crash_in_a_pass_is_one_line_unless_a_traceback_is_wanted(monkeypatch):
    monkeypatch.setattr(PromoteTypes, "run", lambda self, function: {}["key"])
    monkeypatch.delenv("CASTWISE_TRACEBACK", raising=False)
    status, _, err = opt("-p", "promote-types")
    assert status == 1
    assert re.fullmatch(r"<stdin>:1:1: error: .* a bug: KeyError: 'key'\n", err)
    monkeypatch.setenv("CASTWISE_TRACEBACK", "1")
    with pytest.raises(KeyError):
        opt("-p", "promote-types")
