"""The small programs that show a device's bandwidth and compute."""

from dataclasses import dataclass

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.support.files import write_atomically

BANDWIDTH = "bandwidth"
WIDE_BANDWIDTH = "wide-bandwidth"
_FLOATS_IN_A_MEBIBYTE = 1 << 18
# Results go into the caller's buffer. A fresh one for each call costs page faults, and only a
# quarter of the bandwidth shows.
_SIGNATURE = (
    "func.func @main(%a: tensor<{0}>, %b: tensor<{0}>, "
    "%out: !hal.buffer {{iree.abi.output = 0 : index}})"
)
_ADD = (
    f"{_SIGNATURE} -> tensor<{{0}}> {{{{\n"
    "  %sum = arith.addf %a, %b : tensor<{0}>\n"
    "  return %sum : tensor<{0}>\n"
    "}}\n"
)
# For CUDA the compiler gives `_ADD` a million blocks of one warp, each moving 1.5 KB. This asks
# for what is usual by hand: 256 threads to a block, and four floats to a thread.
_WIDE_ADD = (
    "#each = affine_map<(i) -> (i)>\n"
    "#wide = #iree_codegen.compilation_info<\n"
    "  lowering_config = #iree_gpu.lowering_config<{{thread = [4], workgroup = [1024]}}>,\n"
    "  translation_info = #iree_codegen.translation_info<\n"
    "    pipeline = #iree_gpu.pipeline<TileAndFuse>\n"
    "    workgroup_size = [256, 1, 1] subgroup_size = 32>>\n"
    f"{_SIGNATURE} -> tensor<{{0}}> {{{{\n"
    "  %empty = tensor.empty() : tensor<{0}>\n"
    "  %sum = linalg.generic\n"
    '      {{indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}}\n'
    "      ins(%a, %b : tensor<{0}>, tensor<{0}>) outs(%empty : tensor<{0}>)\n"
    "      attrs = {{compilation_info = #wide}} {{\n"
    "  ^bb0(%x: f32, %y: f32, %unused: f32):\n"
    "    %z = arith.addf %x, %y : f32\n"
    "    linalg.yield %z : f32\n"
    "  }} -> tensor<{0}>\n"
    "  return %sum : tensor<{0}>\n"
    "}}\n"
)
_MATMUL = (
    f"{_SIGNATURE}\n"
    "    -> tensor<{0}> {{\n"
    "  %zero = arith.constant dense<0.0> : tensor<{0}>\n"
    "  %product = linalg.matmul ins(%a, %b : tensor<{0}>, tensor<{0}>) "
    "outs(%zero : tensor<{0}>) -> tensor<{0}>\n"
    "  return %product : tensor<{0}>\n"
    "}}\n"
)


@dataclass(frozen=True)
class _Sizes:
    buffer_mebibytes: int  # far more than the caches hold, and well within the memory
    matrix_side: int


def _sizes_for(gpu: Gpu | None, profile: Profile) -> _Sizes:
    if gpu and gpu.software:
        return _Sizes(32, 256)
    if gpu and (gpu.memory_bytes or 0) >= 4 << 30:
        return _Sizes(512, 4096)
    if (profile.memory_bytes or 0) < 3 << 30:
        return _Sizes(32, 1024)
    return _Sizes(128, 1024)


def kernels_for(cache: Cache, gpu: Gpu | None, profile: Profile) -> list[Model]:
    """The bandwidth kernels, and the matmuls `fp32` and `fp16`."""

    def kernel(
        name: str, template: str, shape: str, flops: float | None, bytes_moved: float | None
    ) -> Model:
        path = cache.root / "programs" / f"{digest_of(template, shape)}.mlir"
        if not path.exists():
            write_atomically(path, template.format(shape))
        return Model(
            name=name,
            source=str(path),
            inputs=(f"{shape}=0.01", f"{shape}=0.01", f"&{shape}"),
            run_flags=() if gpu else ("--device_allocator=caching",),
            compile_flags=() if gpu else ("--iree-opt-data-tiling",),
            flops=flops,
            bytes_moved=bytes_moved,
        )

    sizes = _sizes_for(gpu, profile)
    count = sizes.buffer_mebibytes * _FLOATS_IN_A_MEBIBYTE
    side = sizes.matrix_side
    flops = 2.0 * side**3
    additions = {BANDWIDTH: _ADD}
    if gpu and gpu.backend == "cuda":
        additions[WIDE_BANDWIDTH] = _WIDE_ADD
    traffic = 12.0 * count  # two reads and a write, of four bytes each
    return [
        *(kernel(name, text, f"{count}xf32", None, traffic) for name, text in additions.items()),
        kernel("fp32", _MATMUL, f"{side}x{side}xf32", flops, None),
        kernel("fp16", _MATMUL, f"{side}x{side}xf16", flops, None),
    ]
