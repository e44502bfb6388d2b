import os
import re
import subprocess
import sys

from helpers import ROOT, installed


def test_the_four_examples_work_in_python_cobaya_and_cosmosis(tmp_path):
    installed("cosmosis")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.DOTALL)
    names = ["toy_gravity", "toy_response", "toy_systematic", "toy_statistic"]
    for name, block in zip(names, blocks, strict=True):
        (tmp_path / f"{name}.py").write_text(block)
    # In a process of their own, since what is registered stays registered.
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "--tb=short", "tests/toy_checks.py"],
        cwd=ROOT,
        env=os.environ | {"BCM_PLUGINS": ",".join(names), "PYTHONPATH": f"{tmp_path}:{ROOT}"},
        capture_output=True,
        text=True,
    )
    assert " 7 passed" in result.stdout, result.stdout
