"""The limit on the multiprocessors that launches use."""

import threading

import pytest

import gg
from gg.torch import grouped_mm
from support import (
    EMULATED,
    GROUPS,
    ROWS,
    TRAINING_FORMS,
    assert_same_bits,
    example,
    normal,
    offsets,
    operands,
    regimes,
    run_python,
)


@pytest.mark.emulated
@pytest.mark.parametrize("form", TRAINING_FORMS)
def test_any_limit_gives_the_same_bits(form):
    # On a GPU the largest has clusters of two blocks, and on the CPU several workers.
    for rows in {regimes()[0], regimes()[-1]} if not EMULATED else [ROWS]:
        a, b = operands(form, rows, fill=normal)
        offs = offsets([rows // 3, 0, rows // 2] + [0] * (GROUPS - 3))
        want = grouped_mm(a, b, offs=offs)
        for limit in (1, 2, 3, 7, 131, 10**12):
            with gg.multiprocessor_limit(limit):
                assert_same_bits(grouped_mm(a, b, offs=offs), want)


def test_it_reaches_other_threads_and_the_backward_pass():
    a, b, _, offs = example("forward")
    seen = []

    def look(*_):
        seen.append(gg.get_multiprocessor_limit())

    a.requires_grad_().register_hook(look)
    with gg.multiprocessor_limit(3):
        grouped_mm(a, b, offs=offs).sum().backward()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
    assert seen == [3, 3]


def test_a_block_restores_the_limit_before_it():
    before = gg.get_multiprocessor_limit()
    with gg.multiprocessor_limit(5):
        with pytest.raises(KeyError), gg.multiprocessor_limit(None):
            assert gg.get_multiprocessor_limit() is None
            raise KeyError
        assert gg.get_multiprocessor_limit() == 5
    assert gg.get_multiprocessor_limit() == before


@pytest.mark.parametrize("limit", [0, -1, 1.5, "8", True])
def test_what_is_no_limit_is_refused(limit):
    with pytest.raises(gg.ArgumentError, match="positive int or None"):
        gg.set_multiprocessor_limit(limit)


@pytest.mark.parametrize(
    "value, said", [("12", "12"), ("0", "None"), ("", "None"), ("12 SMs", "is '12 SMs', but must")]
)
def test_the_environment_gives_the_first_limit(value, said):
    code = """
        import gg
        try:
            print(gg.get_multiprocessor_limit())
        except gg.ArgumentError as error:
            print(error)
    """
    assert said in run_python(code, GG_MULTIPROCESSOR_LIMIT=value)
