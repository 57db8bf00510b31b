"""Prints the loop with the most multiply-adds in the assembly on standard input, and its speed."""

import re
import subprocess
import sys

triple, cpu, mnemonic = sys.argv[1:]
code = re.sub(r"(#|//) .*", "", sys.stdin.read())
loops = re.findall(r"^(\.LBB\w+):.*\n((?:\t.*\n|\s*\n)*?\t.*\1)\n", code, re.MULTILINE)
body = max((body for _, body in loops), key=lambda body: body.count(mnemonic))
products = "\n".join(line for line in body.splitlines() if mnemonic in line)


def cycles(instructions):
    command = ["llvm-mca", f"-mtriple={triple}", f"-mcpu={cpu}", "-iterations=100"]
    done = subprocess.run(command, input=instructions, capture_output=True, text=True, check=True)
    return int(re.search(r"Total Cycles: +(\d+)", done.stdout)[1])


print(body)
print(f"of peak: {100 * cycles(products) // cycles(body)}%")
