import subprocess
import sys


def test_a_fresh_process_loads_the_functors_on_first_use():
    script = """
import sys
from deductdb.values.evaluate import implementation
assert implementation("+", {})(1, 2) == 3
assert not any(name.startswith("deductdb.souffle") for name in sys.modules)
print(implementation("wrapping_add", {})(2**63 - 1, 1))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{-(2**63)}\n", "")
