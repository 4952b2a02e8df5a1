import re
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.hardware import Cpu, Gpu
from ireebench_async.legacy.config import OldCase
from ireebench_async.legacy.translate import (
    Options,
    architectures,
    passes_filters,
    place,
    read_build_config,
    to_case,
)
from tests.samples import profile

CUDA = Gpu(name="A100", backend="cuda", target="sm_80")
MALI = Gpu(name="Mali", backend="vulkan", target="valhall4", vulkan_path="0")
UNUSABLE = Gpu(name="Odd", vulkan_path="1")
PHONE = profile()


def old_case(model=None, **fields):
    usual = OldCase(
        name="Net on a phone",
        device="dev",
        shard=0,
        module_folder="net",
        run_flags=(),
        driver="local-task",
        loader="EMBEDDED_ELF",
        tags=(),
        model={"name": "Net", "tags": [], "input_types": ["4xf32"]} | (model or {}),
        architecture="ARMV8_2_A_GENERIC",
        placement=[],
        info={},
    )
    return replace(usual, **fields)


def options(**fields):
    return Options(**{"artifacts": "a", "android": True} | fields)


async def translated(old, **fields):
    return await to_case(Workshop(Cache(Path("cache").absolute())), old, options(**fields))


async def placed(old, device=PHONE, **fields):
    return place(await translated(old, **fields), old, device, options(**fields))


def archive_of(*names):
    """Each file holds its own name."""
    with tarfile.open("data.tgz", "w:gz") as archive:
        for name in names:
            Path(name).write_text(name)
            archive.add(name, f"data/{name}")
    return str(Path("data.tgz").absolute())


def content(spec):
    return Path(spec.removeprefix("@")).read_text()


def workers(count):
    return (f"--task_topology_group_count={count}",)


def pinned(*cpus):
    return {"cpu_params": {"pinned_cores": list(cpus)}}


async def test_inputs_are_taken_out_of_the_flags_and_the_gpus_number_is_filled_in():
    old = old_case(run_flags=("--input=1xf32=0", "--device=cuda://${GPU_ID}", "--input=2xi8=1"))
    case = await translated(old, gpu_id="3")
    assert case.key == "Net on a phone"
    assert case.model.source == str(Path("a/net/module.vmfb").absolute())
    assert case.model.inputs == ("1xf32=0", "2xi8=1")
    assert case.model.run_flags == ("--device=cuda://3",)


async def test_artifacts_may_be_a_url_and_inputs_default_to_zeros():
    case = await translated(old_case(), artifacts="https://host/a/")
    assert case.model.source == "https://host/a/net/module.vmfb"
    assert case.model.inputs == ("4xf32=0",)


@pytest.mark.parametrize(("fixed", "flags"), [(True, ("--benchmark_repetitions=3",)), (False, ())])
async def test_vmvx_repeats_three_times_unless_repetitions_are_not_fixed(fixed, flags):
    case = await translated(old_case(loader="VMVX_MODULE"), fixed_repetitions=fixed)
    assert case.model.run_flags == flags


async def test_archives_give_the_inputs_and_with_verify_the_expected_outputs():
    url = archive_of("input_1.npy", "input_0.npy", "output_0.npy")
    flags = [
        "--expected_f32_threshold=1e-2",
        "--expected_f16_threshold=0.5",
        "--expected_output=(ignored)",
    ]
    urls = {"input_url": url, "expected_output_url": url}
    old = old_case({**urls, "input_types": ["1xf32", "2xf32"], "verify_params": flags})
    model = (await translated(old, verify=True)).model
    assert list(map(content, model.inputs)) == ["input_0.npy", "input_1.npy"]
    first, second = model.expected_outputs
    assert content(first) == "output_0.npy"
    assert second == "(ignored)"
    assert model.absolute_tolerance == 0.5
    assert (await translated(old)).model.expected_outputs == ()


async def test_an_archive_that_lacks_an_array_or_is_none_fails_its_case():
    url = archive_of("other.npy")
    assert (await translated(old_case({"input_url": url}))).error == f"{url} has no 'input_0.npy'"
    case = await translated(old_case({"input_url": str(Path("other.npy").absolute())}))
    assert "is not a whole archive" in case.error


async def test_a_case_is_skipped_when_the_tools_were_built_without_its_driver_or_loader():
    assert read_build_config(Path()) is None
    Path("build_config.txt").write_text(
        "IREE_HAL_DRIVER_LOCAL_TASK = ON\nIREE_HAL_DRIVER_VULKAN=ON\nIREE_HAL_DRIVER_CUDA=OFF\n"
    )

    async def skip(driver, loader):
        old = old_case(driver=driver, loader=loader)
        return (await translated(old, built_with=read_build_config(Path()))).skip

    assert await skip("vulkan", "NONE") is None
    assert await skip("cuda", "NONE") == "build_config.txt does not have IREE_HAL_DRIVER_CUDA=ON"
    assert "IREE_HAL_EXECUTABLE_LOADER_VMVX_MODULE=ON" in await skip("local-task", "VMVX_MODULE")


@pytest.mark.parametrize(
    ("driver", "model", "mode", "passes"),
    [
        ("local", "Net-fp32,big$", "1-thread,full$", True),
        ("task", "", "", False),
        ("", "fp32", "", False),
        ("", "", "full", False),
    ],
)
def test_filters_match_from_the_start(driver, model, mode, passes):
    old = old_case({"tags": ["fp32", "big"]}, tags=("1-thread", "full"))
    assert passes_filters(old, re.compile(driver), re.compile(model), re.compile(mode)) is passes


def test_old_architectures_follow_from_features_and_gpus():
    armv9 = profile(cpu=Cpu(arch="aarch64", features=("asimdhp", "i8mm")), gpus=(MALI,))
    assert architectures(armv9, None) == {"ARMV8_2_A_GENERIC", "ARMV9_A_GENERIC", "ARM_VALHALL"}
    host = profile(cpu=Cpu(arch="x86_64"), gpus=(CUDA,))
    assert architectures(host, None) == {"NVIDIA_AMPERE"}
    assert architectures(host, "CascadeLake") == {"X86_64_CASCADELAKE", "NVIDIA_AMPERE"}


async def test_another_architecture_is_skipped_only_when_asked():
    old = old_case(architecture="QUALCOMM_ADRENO")
    assert (await placed(old)).skip is None
    assert "it is for QUALCOMM_ADRENO" in (await placed(old, compatible_only=True)).skip


@pytest.mark.parametrize(
    ("fields", "cores", "cpus", "threads"),
    [
        ({"placement": ["big-cores"]}, "big", (6, 7), 2),
        ({"placement": ["big-cores"], "tags": ("1-thread",)}, "big", (7,), 1),
        ({"placement": ["big-cores"], "run_flags": workers(4)}, "all", (4, 5, 6, 7), 4),
        ({"placement": ["big-cores"], "driver": "local-sync"}, "big", (6, 7), 1),
        ({"placement": ["little-cores"], "run_flags": workers(2)}, "little", (2, 3), 2),
        ({"placement": {"cpu_params": None}}, "all", tuple(range(8)), 8),
        ({"placement": pinned(4, 5)}, "4-5", (4, 5), 2),
        ({"placement": pinned(4, 5), "tags": ("1-thread",)}, "4-5", (5,), 1),
        ({"placement": pinned(7, 8)}, "big", (6, 7), 2),
    ],
)
async def test_cores_on_a_phone_follow_its_real_topology(fields, cores, cpus, threads):
    case = await placed(old_case(**fields))
    assert (case.cores, case.cpus, case.threads) == (cores, cpus, threads)


async def test_a_little_case_is_skipped_and_never_moved_to_faster_cores():
    case = await placed(old_case(placement=["little-cores"], run_flags=workers(5)))
    assert "5 threads do not fit on 'little'" in case.skip


async def test_the_worker_count_stays_a_flag_only_when_it_exceeds_the_pinned_cores():
    fitting = await placed(old_case(placement=pinned(4, 5), run_flags=workers(2)))
    assert fitting.model.run_flags == ()
    crowded = await placed(old_case(placement=pinned(4, 5), run_flags=workers(3)))
    assert crowded.model.run_flags == workers(3)


@pytest.mark.parametrize(
    ("fields", "threads"),
    [({}, 8), ({"driver": "local-sync"}, 1), ({"run_flags": workers(2) + workers(3)}, 3)],
)
async def test_on_linux_no_cores_are_chosen(fields, threads):
    case = await placed(old_case(placement=["big-cores"], **fields), android=False)
    assert case.cpus == ()
    assert case.threads == threads


async def test_the_gpus_number_counts_only_cuda_gpus():
    host = profile(gpus=(MALI, CUDA, CUDA))
    old = old_case(driver="cuda", run_flags=("--device=cuda://${GPU_ID}", "--function=f"))
    case = await placed(old, host, android=False, gpu_id="1")
    assert (case.gpu, case.lane, case.cpus) == (2, "gpu2", ())
    assert case.model.run_flags == ("--function=f",)
    assert (await placed(old, host, gpu_id="2")).skip == "no GPU 2 for cuda was found"


async def test_vulkan_takes_the_first_usable_gpu_and_on_a_phone_the_fastest_core():
    case = await placed(old_case(driver="vulkan"), profile(gpus=(UNUSABLE, MALI)))
    assert (case.gpu, case.cpus) == (1, (7,))
