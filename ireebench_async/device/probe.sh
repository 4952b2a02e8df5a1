# shellcheck shell=sh
# What is asked of every machine. The platforms' own scripts follow it.
# Takes $heading, which starts each section.
# shellcheck disable=SC2154

section() {
  echo
  echo "$heading$1"
}

has() {
  command -v "$1" >/dev/null
}

section uname
uname -snrm

section home
echo "$HOME"

section visible
echo "CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES-*}"
echo "HIP_VISIBLE_DEVICES=${HIP_VISIBLE_DEVICES-*}"
echo "ROCR_VISIBLE_DEVICES=${ROCR_VISIBLE_DEVICES-*}"

section programs
for name in getprop taskset perl python3 nvidia-smi rocm-smi amd-smi vulkaninfo llama-bench llama-debug; do
  has $name && echo $name
done
for path in /usr/share/vulkan/icd.d/lvp_icd* /dev/dri/renderD*; do
  [ -e "$path" ] && echo "$path"
done
