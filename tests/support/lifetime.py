"""Ties clean-up to whichever test or fixture is running, so that factories serve every scope."""

import atexit
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

_registrars = [atexit.register]


def on_exit(cleanup):
    """Call `cleanup` when the current test or fixture ends; outside pytest, when the process does."""
    _registrars[-1](cleanup)


def scratch_folder(name):
    """A new folder that `on_exit` removes."""
    folder = Path(tempfile.mkdtemp(prefix=f"shipenv-{name}-")).resolve()
    on_exit(lambda: remove_tree(folder))
    return folder


def remove_tree(folder):
    try:
        shutil.rmtree(folder)
    except PermissionError:
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)
        shutil.rmtree(folder)


class Plugin:
    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, request):
        return (yield from self._owned_by(request))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        return (yield from self._owned_by(item))

    def _owned_by(self, owner):
        _registrars.append(owner.addfinalizer)
        try:
            return (yield)
        finally:
            _registrars.pop()
