"""Asks a compiler for the names that users write in their commands and their models."""

import re
import subprocess

MODEL = "input %x: f32[1] output %x"


def ask(compiler, *arguments):
    done = subprocess.run([compiler, *arguments], input=MODEL, capture_output=True, text=True)
    return done.stdout + done.stderr


def completions(compiler, *words):
    return ask(compiler, "--complete", *words).split()


def flags(compiler):
    """Every spelling of each subcommand's flags."""
    return {name: completions(compiler, name, "-") for name in completions(compiler, "")}


def values(compiler, subcommand, flag):
    """What may follow a flag that takes one of a few words."""
    return completions(compiler, subcommand, flag, "")


def operators(compiler):
    rows = ask(compiler, "operators").splitlines()[2:]
    return [name.strip() for row in rows for name in row.split("|")[2].split(",")]


def passes(compiler):
    """Whether each pass may be disabled."""
    command = ["-", "-o-", "--emit=graph", "--disabled-pass"]
    refusal = ask(compiler, *command, "no-such-pass-at-all")
    names = re.search("the passes are (.*)", refusal)[1].split(", ")
    return {name: "cannot be disabled" not in ask(compiler, *command, name) for name in names}


def all_names(compiler):
    spellings = flags(compiler)
    # Subcommands that share a flag give it the same values.
    owners = {flag: name for name, own in reversed(spellings.items()) for flag in own}
    choices = {f"{name} {flag}": values(compiler, name, flag) for flag, name in owners.items()}
    return {
        "flags": spellings,
        "values": {place: words for place, words in choices.items() if words},
        "passes": passes(compiler),
        "operators": operators(compiler),
    }
