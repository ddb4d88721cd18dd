import os
import shutil
import subprocess
import sys

from dicewatch import compiling

HEADER = "from package.compiling import compiled, inlined\n"
REPORT = "from package.loop import loop; print(loop(), loop.stats.cache_hits.total())"


def test_machine_code_is_kept_until_a_source_that_it_imports_changes(tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    shutil.copy(compiling.__file__, package)
    (package / "loop.py").write_text(
        HEADER + "from package.step import step\n@compiled\ndef loop(): return step()"
    )

    def result_and_cache_hits(step_returns):
        (package / "step.py").write_text(HEADER + f"@inlined\ndef step(): return {step_returns}")
        return subprocess.check_output([sys.executable, "-c", REPORT], cwd=tmp_path, text=True).split()

    assert result_and_cache_hits(1) == ["1", "0"]
    (package / "unrelated.py").write_text("")
    assert result_and_cache_hits(1) == ["1", "1"]
    assert result_and_cache_hits(22) == ["22", "0"]


def test_kernels_run_where_nothing_is_writable(tmp_path):
    """Files stand where the folders would go, which stops root too."""
    package = tmp_path / "package"
    package.mkdir()
    shutil.copy(compiling.__file__, package)
    (package / "loop.py").write_text(HEADER + "@compiled\ndef loop(): return 7")
    (package / "__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(package / "__pycache__"))
    report = subprocess.check_output([sys.executable, "-c", REPORT], cwd=tmp_path, env=os.environ | nowhere)
    assert report.split() == [b"7", b"0"]
