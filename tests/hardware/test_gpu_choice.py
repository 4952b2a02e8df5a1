import pytest

from ireebench_async.core.hardware import Gpu
from ireebench_async.hardware.gpu_choice import target_for, vendor_of, visible, with_backend


@pytest.mark.parametrize(
    ("variable", "left"),
    [(None, [0, 1, 2]), ("", []), ("2,0", [2, 0]), ("GPU-b", [1]), ("1,-1,2", [1]), ("1, 1", [1])],
)
def test_visible_devices(variable, left):
    gpus = [Gpu(name="", index=index, uuid=f"GPU-{letter}0") for index, letter in enumerate("abc")]
    assert [gpu.index for gpu in visible(gpus, variable)] == left


@pytest.mark.parametrize(("variable", "count"), [("0", 2), ("GPU-a", 2), ("MIG-1", 1)])
def test_a_card_stands_for_all_its_slices(variable, count):
    slices = [Gpu(name="", uuid=f"MIG-{number}", parent="GPU-a") for number in range(2)]
    assert len(visible(slices, variable)) == count


def test_a_vendors_id_outranks_the_name():
    assert vendor_of("Microsoft Direct3D12 (NVIDIA)", 0x8086) == "intel"
    assert vendor_of("Microsoft Direct3D12 (NVIDIA)", 0x1414) == "nvidia"


@pytest.mark.parametrize(
    ("vendor", "architecture", "target"),
    [
        ("nvidia", "sm_80", "ampere"),
        ("nvidia", "sm_75", None),
        ("nvidia", None, None),
        ("amd", "gfx1100", "rdna3"),
        ("amd", "gfx1030", None),
    ],
)
def test_vulkan_targets_are_portable_unless_the_family_is_known(vendor, architecture, target):
    assert target_for(Gpu(name="", vendor=vendor, architecture=architecture), "vulkan") == target


def test_software_runs_only_on_request_and_then_only_vulkan():
    gpu = Gpu(name="llvmpipe", software=True)
    assert "only on request" in with_backend(gpu, "vulkan").reason
    assert with_backend(gpu, "cuda", allow_software=True).backend == "vulkan"


def test_hip_without_a_target_is_refused():
    gpu = with_backend(Gpu(name="Radeon", vendor="amd"), "hip")
    assert (gpu.backend, gpu.reason) == (
        None,
        "no hip target is known for 'Radeon'. Set gpu_target",
    )
