import pytest

from ireebench_async.core.errors import DeviceError
from ireebench_async.device.health import STRIKES_BEFORE_QUARANTINE, Health


def test_enough_strikes_in_a_row_quarantine_a_device_until_it_is_cleared(own_cache):
    for strike in range(STRIKES_BEFORE_QUARANTINE):
        assert Health("abc").quarantine is None
        Health("abc").strike(f"lost\n{strike}")
    with pytest.raises(DeviceError, match=r"after 3 failed sweeps \(last: lost 2\)"):
        Health("abc").check()
    assert Health("other").quarantine is None
    Health("abc").clear()
    assert Health("abc").quarantine is None


@pytest.mark.parametrize("identity", ["", "*", "../elsewhere"])
def test_nothing_is_written_for_an_identity_that_is_no_plain_name(identity, own_cache):
    Health(identity).strike("lost")
    assert not own_cache.exists()
