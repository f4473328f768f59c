import subprocess
import sys

import pytest

KERNEL = "from tillwise.analysis.kernels import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


@pytest.mark.slow
def test_a_cached_kernel_is_compiled_again_when_one_that_it_calls_changes(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL.format("from middle import middle", "outer", "middle()"))
    (tmp_path / "middle.py").write_text(KERNEL.format("from inner import inner", "middle", "inner()"))

    def run_outer_kernel(value):
        (tmp_path / "inner.py").write_text(KERNEL.format("", "inner", value))
        code = "from outer import outer; print(outer(), len(outer.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True).split()

    assert [run_outer_kernel(value) for value in (1, 1, 22)] == [["1", "0"], ["1", "1"], ["22", "0"]]
