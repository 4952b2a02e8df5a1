"""What becomes of ordinary models, with no flag to help them.

    python benchmarks/models.py [FOLDER ...] [--no-hub | --only-by-name]

It runs every model in the folders (default: ../shared/data), three ONNX files from Hugging Face and
twelve transformers models by name, and counts how each ends. Exits 1 if one ends in none of the
four ways that are right, or if PyTorch verifies fewer than eleven of the twelve, or not T5.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measure import IREEBENCH, argument_parser, first_output_time

from ireebench_async.artifacts.formats.table import is_model

DATA = Path(__file__).parents[2] / "shared/data"
FROM_THE_HUB = (
    "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx",
    "hf://rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "hf://onnx-community/Kokoro-82M-v1.0-ONNX/onnx/model.onnx",
)
T5 = "hf://google-t5/t5-small"
BY_NAME = (
    "hf://sentence-transformers/all-MiniLM-L6-v2",
    "hf://intfloat/e5-small-v2",
    "hf://distilbert/distilgpt2",
    T5,
    "hf://google-bert/bert-base-uncased",
    "hf://FacebookAI/roberta-base",
    "hf://microsoft/resnet-50",
    "hf://google/vit-base-patch16-224",
    "hf://facebook/dinov2-small",
    "hf://facebook/detr-resnet-50",
    "hf://openai/whisper-tiny",
    "hf://facebook/wav2vec2-base-960h",
)
LEAST_VERIFIED_BY_NAME = 11
QUICKLY = ["--launches=1", "--repetitions=1", "--cooldown=0", "--driver=local-task"]
VERIFIED = "verified"
UNCHECKED = "timed but not checkable"
REFUSED = "clearly refused"
BY_THE_COMPILER = "refused by IREE's compiler"
WRONG = "NONE OF THE FOUR"
# IREE's importers are part of its compiler, as far as a user can tell.
_IMPORTER_FAILED = "cannot import"
_TOO_SLOW = re.compile("4096x4096|8192x8192")  # one call of these matmuls takes minutes


def ending_of(result: dict) -> tuple[str, str]:
    """Its kind, and a few words."""
    error = result["error"] or ""
    if result["status"] == "ok" and result["verified"]:
        return VERIFIED, f"{result['check']}: {result['verification']}"
    if result["status"] == "ok":
        return UNCHECKED, result["notes"][-1]
    if result["cause"] == "compile" or error.startswith(_IMPORTER_FAILED):
        return BY_THE_COMPILER, error
    if result["cause"] in ("input", "import"):
        return REFUSED, error
    return WRONG, f"{result['cause']}: {error}"


def command_for(source: str, work: Path, out: str) -> list[str]:
    return [*IREEBENCH, source, *QUICKLY, "--json", f"--out={out}", f"--history={work}/h.db"]


def seconds_to_first_launch(source: str, work: Path) -> float:
    out = tempfile.mkdtemp(dir=work)
    started = time.time()
    subprocess.run(command_for(source, work, out), capture_output=True, cwd=work, check=True)
    return first_output_time(Path(out)) - started


def run(source: str, work: Path) -> tuple[str, str]:
    command = command_for(source, work, tempfile.mkdtemp(dir=work))
    done = subprocess.run(command, capture_output=True, text=True, cwd=work)
    if "Traceback" in done.stderr or not done.stdout:
        return WRONG, done.stderr.strip().splitlines()[-1]
    (result,) = json.loads(done.stdout)
    if (done.returncode == 0) != (result["status"] == "ok"):
        return WRONG, f"status {done.returncode} for a case that is {result['status']}"
    return ending_of(result)


def meets_goal_by_name(endings: dict[str, tuple[str, str]]) -> bool:
    verified = [name for name in BY_NAME if _is_verified_by_pytorch(*endings[name])]
    print(f"PyTorch verified {len(verified)} of the {len(BY_NAME)} by name.")
    return len(verified) >= LEAST_VERIFIED_BY_NAME and T5 in verified


def _is_verified_by_pytorch(kind: str, words: str) -> bool:
    return kind == VERIFIED and "PyTorch" in words and not words.startswith("weaker")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[DATA], metavar="FOLDER")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--no-hub", action="store_true", help="download nothing")
    choice.add_argument("--only-by-name", action="store_true", help="only the twelve")
    options = parser.parse_args()
    sources = {
        str(path.relative_to(folder)): str(path.absolute())
        for folder in options.folders
        for path in sorted(folder.rglob("*"))
        if path.is_file() and is_model(str(path)) and not _TOO_SLOW.search(str(path))
    }
    if options.only_by_name:
        sources = {source: source for source in BY_NAME}
    elif not options.no_hub:
        sources |= {source: source for source in (*FROM_THE_HUB, *BY_NAME)}
    endings = {}
    with tempfile.TemporaryDirectory() as work:
        for name, source in sources.items():
            kind, words = endings[name] = run(source, Path(work))
            print(f"{name}\n    {kind}: {words[:300]}", flush=True)
            if name in BY_NAME and kind == VERIFIED:
                seconds = seconds_to_first_launch(source, Path(work))
                print(f"    a second run's first launch prints after {seconds:.1f} s", flush=True)
    counts = Counter(kind for kind, _ in endings.values())
    weaker = sum(words.startswith("weaker") for _, words in endings.values())
    print(f"\nOf {len(sources)} models:")
    for kind in (VERIFIED, UNCHECKED, REFUSED, BY_THE_COMPILER, WRONG):
        print(f"  {counts[kind]:3} {kind}")
    print(f"{weaker} of those verified were so by a weaker check.")
    if not options.no_hub and not meets_goal_by_name(endings):
        return 1
    return 1 if counts[WRONG] or not sources else 0


if __name__ == "__main__":
    sys.exit(main())
