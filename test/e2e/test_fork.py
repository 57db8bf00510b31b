"""A fork while another thread is inside the Python loader."""

import os
import subprocess
import sys

from outside_support import copy_example
from support import ROOT
from test_hardening import gate_model

# A child that hangs is ended by its alarm.
FORK = """
import os, signal, sys, threading
import tensorc

def in_a_child(function):
    if os.fork() == 0:
        signal.alarm(20)
        function()
        os._exit(0)
    assert os.wait()[1] == 0
"""

DURING_A_CALL = """
inside, go_on = threading.Event(), threading.Event()

def gate(x, y, sharpness):
    if threading.current_thread() is other:
        inside.set()
        go_on.wait()
    y[...] = x[0] - x[1]

def use():
    assert model.run([5, 3])[0] == 2
    model.close()

model = tensorc.load(sys.argv[1], weights="m.bin", functions={"example.gate": gate}, threads=2)
os.remove("m.bin")
other = threading.Thread(target=model.run, args=([1, 1],), daemon=True)
other.start()
inside.wait()
in_a_child(use)
in_a_child(model.close)
go_on.set()
use()
"""

# The import ends once a fork has begun, which is too late unless the fork waits.
DURING_AN_IMPORT = """
inside, forking = threading.Event(), threading.Event()
os.register_at_fork(before=forking.set)

class SlowFinder:
    def find_spec(self, name, *_):
        if name == "ml_dtypes":
            return importlib.machinery.ModuleSpec(name, self)
    def create_module(self, spec):
        return None
    def exec_module(self, module):
        inside.set()
        forking.wait()

def use():
    assert tensorc.load(sys.argv[1]).run([1, 2])[0].shape == (2,)

import importlib.machinery
sys.meta_path.insert(0, SlowFinder())
sys.setswitchinterval(100)
threading.Thread(target=use, daemon=True).start()
inside.wait()
in_a_child(use)
"""


def run_script(work, script, library):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "share/python")}
    command = [sys.executable, "-c", FORK + script, library]
    done = subprocess.run(command, cwd=work.folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_child_can_call_and_close_a_model_that_was_busy(work):
    copy_example(work, "custom-operator")
    library = work.compile(gate_model(), "--kernels=packed.toml", "--weights=m.bin")
    run_script(work, DURING_A_CALL, library)


def test_the_child_can_load_while_the_parent_was_importing(work):
    run_script(work, DURING_AN_IMPORT, work.compile("input %x: bf16[2] %y = Neg(%x) output %y"))
