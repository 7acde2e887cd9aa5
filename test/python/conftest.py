import os

import pytest
import torch

import gg.torch


def pytest_configure(config):
    if "PYTEST_XDIST_WORKER" in os.environ:
        torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def clean_slate():
    torch.manual_seed(0)
    # In this mode PyTorch fills what it allocates with NaN, so an unwritten element shows.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    yield
    gg.torch.synchronize()


@pytest.fixture
def unfilled():
    """For tests in which no other kernel may come between two of gg's."""
    torch._C._set_deterministic_algorithms(False)


@pytest.fixture
def installed():
    gg.torch.install()
    yield
    gg.torch.uninstall()


@pytest.fixture
def unwarned(monkeypatch):
    monkeypatch.setattr("gg.torch._moe._activations._warned", set())


@pytest.fixture
def fresh_dynamo():
    torch.compiler.reset()
