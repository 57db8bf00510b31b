"""`tensorc tune`, and its records. Nothing here depends on which candidate is faster."""

import json
import os
import signal
import subprocess
import time

import pytest
from outside_support import AARCH64, ENVIRONMENT, UNDER_QEMU, call, clang, run
from support import TENSORC, Net, assert_close, reference
from test_micro_kernels import prepare_example
from test_remote import remote  # noqa: F401

RECORDS = "--tuning-records=r.jsonl"
FAILURES = {"invalid", "crashed", "hung", "wrong"}


def trials(work):
    path = work / "r.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    records = [json.loads(line) for line in lines if line.endswith("}")]
    return [record for record in records if record["result"] != "chosen"]


def tune(work, model, count, *flags, **options):
    return call(
        work, "tune", model, "--trials", count, "-o", "r.jsonl", "--threads=1", *flags, **options
    )


def force(work, record):
    (work / "r.jsonl").write_text(json.dumps(record | {"result": "best"}) + "\n")


def dense(work, **options):
    net = Net()
    y = net.Relu(net.MatMul(net.input(45, 96, **options), net.normal(96, 70)))
    model = net.model(y)
    return work.save(model), net.feeds, reference(model, net.feeds)


def test_records_change_the_code_and_not_the_results(work):
    model, feeds, expected = dense(work)
    assert "8 trials improved" in tune(work, model, 8).stdout
    tried = trials(work)
    assert len(tried) == 8 and not FAILURES & {record["result"] for record in tried}
    assert_close(run(work, model, feeds, RECORDS), expected)
    code = {work.tensorc(model, "--emit=opt-loops", "-o-").stdout}
    for record in tried:
        force(work, record)
        code.add(work.tensorc(model, RECORDS, "--emit=opt-loops", "-o-").stdout)
    assert len(code) == 9


def test_every_kernel_of_a_band_is_tuned(work):
    model = work.save("input %x: f32[1, 2, 600, 16] %y = Attention(%x, %x, %x) output %y")
    listed = tune(work, model, 1, "--cpu=x86-64-v3", "-###").stderr
    assert len(listed.splitlines()) == 3


def test_a_torn_file_resumes(work):
    model, _, _ = dense(work)
    tune(work, model, 3)
    lines = (work / "r.jsonl").read_text().splitlines(keepends=True)
    (work / "r.jsonl").write_text("".join(lines[:2]) + lines[2][:40])
    message = tune(work, model, 5).stderr
    assert "r.jsonl:3: warning: this line is cut short" in message
    assert "resuming after 2 trials" in message
    assert len({json.dumps(record["choices"]) for record in trials(work)}) == 5


def test_records_that_do_not_apply(work):
    model, _, _ = dense(work)
    tune(work, model, 1)
    (record,) = trials(work)
    force(work, record)

    def compiled(source, *flags, status=0):
        return work.tensorc(source, "--emit=opt-loops", "-o-", *flags, status=status)

    other = dense(work, names={0: "batch"})[0]
    for source, flags, words in [(model, [AARCH64], "1 record for x86"), (other, [], "changed")]:
        done = compiled(source, RECORDS, *flags)
        assert "r.jsonl: warning: skipping" in done.stderr and words in done.stderr
        assert done.stdout == compiled(source, *flags).stdout
    force(work, record | {"choices": {"rows": -4}})
    assert "changed" in compiled(model, RECORDS).stderr
    force(work, record | {"format": 2})
    assert "r.jsonl:1: error: this record has format 2" in compiled(model, RECORDS, status=1).stderr
    before = model.read_bytes()
    assert "not a tuning record" in call(work, "tune", model, "-o", model, status=1).stderr
    assert model.read_bytes() == before


def test_dynamic_shapes_stay_dynamic(work):
    model, feeds, expected = dense(work, names={0: "batch"})
    guessing = work.tensorc("tune", model, "-###", "-o", "unused.jsonl").stderr
    assert "is taken to be 128" in guessing and "give --inputs" in guessing
    run(work, model, feeds)
    tune(work, model, 2, "--inputs=in.npz")
    force(work, trials(work)[0])
    assert_close(run(work, model, {"x0": feeds["x0"][:7]}, RECORDS), [expected[0][:7]])


@pytest.mark.parametrize("form", ["object", "bitcode", "python"])
def test_micro_kernels(work, form):
    flags, feeds, expected = prepare_example(work, form)
    tune(work, "matmul.graph", 2, *flags)
    tried = trials(work)
    assert len(tried) == 2 and not FAILURES & {record["result"] for record in tried}
    assert "depth-tiles" in tried[0]["choices"]
    force(work, tried[0])
    assert_close(run(work, "matmul.graph", feeds, *flags, RECORDS), expected)


def tune_faulty(work, fault, count, **options):
    """The fault strikes if the left factor is packed, which it is not by default."""
    (work / "k.c").write_text(
        f"""void dot(const float *a, long lda, const float *b, long ldb, float *c, long ldc) {{
          if (lda == 2) {{ {fault}; }}
          *c += a[0] * b[0] + a[1] * b[ldb];
        }}"""
    )
    clang(work, "k.c")
    (work / "k.toml").write_text(
        "files = ['k.o']\n[[micro_kernel]]\nrows = 1\ncolumns = 1\ndepth = 2\nsymbol = 'dot'"
    )
    model = work.save("input %a: f32[2, 4] input %b: f32[4, 2] %y = MatMul(%a, %b) output %y")
    return tune(work, model, count, "--kernels=k.toml", "--timeout=2", **options)


@pytest.mark.parametrize(
    ("fault", "result"),
    [("__builtin_trap()", "crashed"), ("*c += 1", "wrong"), ("for (;;)", "hung")],
)
def test_a_bad_candidate_is_recorded_and_skipped(work, fault, result):
    count = 0
    while result not in [record["result"] for record in trials(work)[:-1]]:
        count += 1
        tune_faulty(work, fault, count)
        assert len(trials(work)) == count
    for record in map(json.loads, (work / "r.jsonl").read_text().splitlines()):
        assert (record["result"] == result) == (record["choices"].get("pack-left") == 1)


def test_a_micro_kernel_that_is_always_wrong(work):
    message = tune_faulty(work, "} else { *c = 0", 1, status=1).stderr
    assert "k.toml:2:1: error: with a micro-kernel" in message


@pytest.mark.parametrize("flags", [UNDER_QEMU, ["--device=opencl"], ["--offload=dnnl"]])
def test_other_targets(work, flags):
    net = Net()
    model = net.model(
        net.Einsum(net.Softmax(net.input(24, 32)), net.normal(32, 40), equation="ik,kj")
    )
    path, environment = work.save(model), {"PATH": "/usr/bin", "HOME": work.folder}
    tune(work, path, 2, *flags, **environment)
    tried = trials(work)
    assert len(tried) == 2 and not FAILURES & {record["result"] for record in tried}
    force(work, tried[0])
    results = run(work, path, net.feeds, *flags, RECORDS, **environment)
    assert_close(results, reference(model, net.feeds))


def test_ssh_survives_a_dropped_connection_and_ctrl_c(work, remote):  # noqa: F811
    address, environment, _ = remote
    model, feeds, expected = dense(work)
    # When it finds the file "drop", the launcher ends the sshd process that serves it.
    (work / "launcher").write_text(
        f"""if rm '{work.folder}/drop' 2>/dev/null; then
          p=$$
          until grep -q ^sshd /proc/$p/comm; do
            p=$(awk '/^PPid/ {{ print $2 }}' /proc/$p/status)
          done
          kill $p
        fi
        exec "$@"
        """
    )
    flags = ["--remote", address, "--remote", address, f"--launcher=sh {work.folder}/launcher"]
    with subprocess.Popen(
        [TENSORC, "tune", model, "-o", "r.jsonl", "--threads=1", *flags],
        cwd=work.folder,
        env=ENVIRONMENT | environment,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as tuner:

        def wait_for(condition):
            while not condition():
                assert tuner.poll() is None, tuner.stderr.read()
                time.sleep(0.02)

        wait_for(lambda: len(trials(work)) >= 2)
        (work / "drop").touch()
        wait_for(lambda: not (work / "drop").exists())
        before = len(trials(work))
        wait_for(lambda: len(trials(work)) >= before + 2)
        os.killpg(tuner.pid, signal.SIGINT)
        message = tuner.stderr.read()
    assert tuner.returncode == 1 and "tuning was stopped" in message and "dropped" in message
    count = len(trials(work))
    assert (
        f"resuming after {count} trials"
        in tune(work, model, count + 1, *flags, **environment).stderr
    )
    tried = trials(work)
    assert len(tried) == count + 1 and not FAILURES & {record["result"] for record in tried}
    assert_close(run(work, model, feeds, RECORDS), expected)
