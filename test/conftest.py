import os
import shutil
import tempfile


def pytest_configure(config):
    # Workers inherit the folder and share its kernels. The user's own cache is left alone.
    if "GG_CACHE_DIR" not in os.environ:
        folder = os.environ["GG_CACHE_DIR"] = tempfile.mkdtemp(prefix="gg-test-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
