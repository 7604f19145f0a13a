"""No report holds an absolute path, and reproducers work all the same."""

import base64
import re
import sys
import zlib

import pytest
from opconform.conformance.results.model import read_results
from opconform.conformance.results.reproducer import script_data, script_runtime
from opconform.reports.columns import columns_of
from opconform.reports.paths import PathShortener, without_paths
from project import QUICK, Project
from report_samples import cell, results


def shortener(folder):
    made = results([cell()])
    made.runs[0].backends[0].origin = {"folder": folder}
    return PathShortener(made.runs)


SHORTENED = {
    "  /home/ann/work/proj/lib/k.py:3: f(x)": "  lib/k.py:3: f(x)",
    "  /home/ann/work/proj2/k.py:3: f(x)": "  ../proj2/k.py:3: f(x)",
    "  /mnt/Ann Lee/k.py:3: f(x)": "  …/k.py:3: f(x)",
    "  /opt/env/lib/python3.12/site-packages/torch/nn.py:9: g()": "  site-packages/torch/nn.py:9: g()",
    "/opt/env/bin/python cannot import lib/k.py": "…/python cannot import lib/k.py",
    "No such file: '/mnt/Ann Lee/table.npy'": "No such file: '…/table.npy'",
    "g++ -I/mnt/ann/include -o /tmp/x1/k.so --sysroot=/mnt/ann/root": "g++ -I…/include -o …/k.so --sysroot=…/root",
    "not in /mnt/a/lib:/mnt/b/lib64 (or /home/bob)": "not in …/lib:…/lib64 (or ~)",
    "see file:///mnt/ann/log.txt and /core.1/x": "see …/log.txt and …/x",
    r"b'error\n/mnt/ann/k.cu(3)'": r"b'error\n…/k.cu(3)'",
    "<module 'k' from </mnt/ann/k.py>>": "<module 'k' from <…/k.py>>",
    r"DLL C:\Users\ann\k.dll, 'D:\\Ann Lee\\k.dll', \\server\ann\k.dll": "DLL …/k.dll, '…/k.dll', …/k.dll",
    "['g++', '-I/mnt/ann/inc', '-isystem/mnt/ann/sys']": "['g++', '-I…/inc', '-isystem…/sys']",
    "'/home/ann/work/proj/cc.sh /mnt/ann/k.c' failed": "'cc.sh …/k.c' failed",
    "\x1b[1m/mnt/ann/k.c\x1b[0m": "\x1b[1m…/k.c\x1b[0m",
    "../../../../mnt/ann/k.so": "…/k.so",
}
UNTOUCHED = (
    "shard 1/2; x / y; x /y; (a + b)/c/d; a // b; n/a; and/or; x[0]/y/z; unsupported for /: 'a'; '/'; '//'",
    "https://example.org/docs/page.html, lib/k.py, ../lib/k.py, ./k, </b>, 2 GB/s, '\\n'",
)


@pytest.mark.parametrize(("text", "short"), [*SHORTENED.items(), *zip(UNTOUCHED, UNTOUCHED, strict=True)])
def test_paths_are_shortened_and_other_text_is_not(text, short):
    paths = shortener("/home/ann/work/proj")
    assert (paths.text(text), paths.text(short)) == (short, short)


def test_a_projects_folder_may_have_spaces_or_be_of_another_system():
    assert shortener("/mnt/Ann Lee/my proj").text("in /mnt/Ann Lee/my proj/k.py or /mnt/Ann Lee/x/k.py") == (
        "in k.py or ../x/k.py"
    )
    assert shortener(r"C:\Users\Ann Lee\proj").text(r"in C:\Users\Ann Lee\proj\lib\k.py") == "in lib/k.py"
    assert shortener("/mnt/o'hara (old)/proj").text("in /mnt/o'hara (old)/proj/k.py") == "in k.py"
    assert shortener("/").text("/home/ann/k.py") == "…/k.py"


def test_backends_that_only_their_paths_tell_apart_stay_apart():
    made = results([cell(backend="/a/b/k.py"), cell("fail", backend="/c/d/k.py")])
    assert [(x.label, x.score.passed) for x in columns_of(without_paths(made))] == [("…/k.py", 1), ("…2/k.py", 0)]
    made = results([cell(), cell(op="sum", run=1)], one_machine=True)
    for run, folder in zip(made.runs, ("/a/b", "/c/d"), strict=True):
        run.backends[0].origin = {"folder": folder, "file": f"{folder}/k.py"}
    assert len(columns_of(without_paths(made))) == 2


def with_packed_parts(file):
    text = file.read_text(encoding="utf-8")
    packed = re.findall(r'[>"](eJ[A-Za-z0-9+/=]{8,})[<"]', text)
    return "\n".join([text, *(zlib.decompress(base64.b64decode(each)).decode(errors="replace") for each in packed)])


def test_a_run_in_which_a_kernel_raises_and_a_backend_cannot_load(tmp_path):
    project = Project(tmp_path / "my project")
    project.kernels(
        """
        import json, os
        SETTINGS = {"table": ""}
        def negative(x):
            return json.load(open(os.path.abspath("lib/table.json"))) if x.size == 0 else -x
        def floor(x):
            return json.loads("{") if x.size == 0 else np.floor(x)
        """
    )
    unloadable = Project(tmp_path / "elsewhere").kernels("import no_such_package")
    summary = project.write("job.md", "")
    backends = "-b", "kernels.py", "-b", unloadable, "--op", "negative,floor", "--set", f"table={tmp_path}/t.npy"
    outcome = project("run", *backends, *QUICK, "--python", sys.executable, GITHUB_STEP_SUMMARY=str(summary))
    assert (outcome.status, f"{project.folder}/lib/table.json" in outcome.text) == (1, True)
    assert project("report", outcome.out, "--history", "kept", "--record", "a", "--out", "again").status == 1

    reports = [
        folder / name
        for folder in (outcome.out, project.folder / "again")
        for name in ("report.html", "junit.xml", "summary.md")
    ]
    for file in (*reports, summary, project.folder / "kept/a.json"):
        text = with_packed_parts(file)
        assert "../elsewhere/kernels.py" in text, file
        assert not [each for each in (tmp_path.name, sys.prefix, sys.base_prefix) if each in text], file
        assert not re.findall(r"[\s'\"=(]/\w+/\w.*", text), file
    assert all(words in with_packed_parts(reports[0]) for words in ("KERNEL = {", "lib/table.json", "decoder.py"))

    elsewhere, on_disk = Project(tmp_path), outcome.out / outcome.failures[0]["reproducer"]
    assert (elsewhere.python(on_disk).returncode, elsewhere("replay", on_disk).status) == (1, 1)
    public = without_paths(read_results(outcome.out / "results.json"))
    failing = next(each for each in public.cells if each.op == "floor" and each.failures)
    embedded = tmp_path / "copied.py"
    embedded.write_text(script_data(failing, failing.failures[0], public.runs[0].backends[0], False) + script_runtime())
    assert "JSONDecodeError" in project.python(embedded).stderr
    project.kernels("floor = np.floor")
    assert project.python(embedded).returncode == 0
