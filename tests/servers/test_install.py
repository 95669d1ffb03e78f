import os
import subprocess
import sys

import pytest

from tests.servers import install


def test_an_interrupted_install_is_redone_and_a_finished_one_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def interrupted(target):
        (target / "half").mkdir(parents=True)
        raise InterruptedError

    with pytest.raises(InterruptedError):
        install.cached("tool=1", interrupted)
    target = install.cached("tool=1", lambda target: target.mkdir())
    assert install.cached("tool=1", interrupted) == target
    assert target.is_relative_to(tmp_path)
    assert not (target / "half").exists()


@pytest.mark.parametrize(
    ("ci", "status", "summary"), [("", 0, "1 skipped"), ("true", 1, "1 error")]
)
def test_a_missing_installer_skips_with_the_reason_except_in_ci(
    tmp_path, pytestconfig, ci, status, summary
):
    test = tmp_path / "test_it.py"
    test.write_text("def test_it(mongodb): ...\n")
    bare = {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "SQA_TEST_STACK": "", "CI": ci}
    (tmp_path / "sh").symlink_to(install.program("sh"))
    (tmp_path / "rm").symlink_to(install.program("rm"))
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-rsE", test],
        cwd=pytestconfig.rootpath,
        env=os.environ | bare,
        capture_output=True,
        text=True,
    )
    assert run.returncode == status
    assert summary in run.stdout
    assert "micromamba is not on PATH" in run.stdout
