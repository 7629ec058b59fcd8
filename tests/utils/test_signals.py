import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from sd_cql.utils.errors import RunError
from sd_cql.utils.signals import Interrupted, signals_raise, signals_wait


def interrupt_of(block):
    before = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    with pytest.raises(Interrupted) as caught, signals_raise():
        block()
    assert [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)] == before
    return caught.value.number


def test_a_signal_waits_for_the_outermost_block():
    reached = []

    def block():
        with signals_wait():
            with signals_wait():
                signal.raise_signal(signal.SIGTERM)
            reached.append("inside")
        reached.append("after")

    assert (interrupt_of(block), reached) == (signal.SIGTERM, ["inside"])


def test_an_echo_does_not_break_into_the_clean_up():
    reached = []

    def block():
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            signal.raise_signal(signal.SIGTERM)
            reached.append("cleaned up")

    assert (interrupt_of(block), reached) == (signal.SIGINT, ["cleaned up"])


def test_a_swallowed_signal_comes_back():
    def block():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        with signals_wait():
            pass

    assert interrupt_of(block) == signal.SIGTERM


def disguised_as(error):
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGTERM)
    raise error


def test_a_signal_disguised_as_an_error_is_a_signal():
    assert interrupt_of(lambda: disguised_as(SystemError())) == signal.SIGTERM


def test_a_failure_to_save_is_not_hidden_by_the_signal():
    with pytest.raises(RunError), signals_raise():
        disguised_as(RunError())


def test_other_threads_can_train():
    def block():
        with signals_raise(), signals_wait():
            return signal.getsignal(signal.SIGTERM)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(block).result() == signal.getsignal(signal.SIGTERM)


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_signal_that_arrives_in_a_finaliser_is_not_lost(goes_on):
    class Handle:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def work():
        Handle()
        for _ in range(3000 * goes_on):
            time.sleep(0.01)
        assert not goes_on

    with pytest.raises(Interrupted, match="SIGTERM"), signals_raise():
        work()
