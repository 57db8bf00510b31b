# ruff: noqa: F821
import os
import sys

import lit.formats

config.name = "tensorc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".graph", ".loops", ".test"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = lit_config.params["output"]
tools = [os.path.dirname(lit_config.params["tensorc"]), lit_config.params["llvm"]]
config.environment["PATH"] = os.pathsep.join([*tools, os.environ["PATH"]])
config.substitutions.append(("%python", sys.executable))
