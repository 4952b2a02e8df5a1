from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.key import CaseKey, Side, without_side

WORDS = st.from_regex(r"[a-z][a-z0-9_-]{0,8}", fullmatch=True)
KEYS = st.builds(
    CaseKey,
    model=st.from_regex(r"[a-z0-9@. /]{1,12}", fullmatch=True),
    runtime=WORDS,
    variant=WORDS,
    driver=WORDS,
    place=st.sampled_from(["big", "all", "4-7", "0,2", "3", "gpu0", "gpu12"]),
    threads=st.none() | st.integers(1, 64),
)


@given(KEYS, st.sampled_from(Side))
def test_a_key_is_read_back_from_its_text_on_either_side(key, side):
    assert CaseKey.parse(str(key)) == key
    assert CaseKey.parse(side.tag(str(key))) == key
    assert without_side(side.tag(str(key))) == str(key)


def test_the_text_is_what_the_history_has():
    on_cpu = CaseKey("bert", "iree", "default", "local-task", "big", threads=2)
    assert str(on_cpu) == "bert/iree/default/local-task/big/2t"
    assert on_cpu.gpu is None
    assert CaseKey.parse("bert/iree/default/cuda/gpu3@B").gpu == 3


def test_a_name_from_an_old_config_is_no_key():
    assert CaseKey.parse("MobileNet(tflite) [armv8][default] local_task @ pixel-6[big]") is None
