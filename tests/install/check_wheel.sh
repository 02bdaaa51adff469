#!/usr/bin/env bash
# Installs a wheel as a stranger does, in a folder outside the checkout. Run it as `./dev test-wheel`.
# GRAPHOPT_NEIGHBOURS names the packages to load beside it; PyTorch is left out by default for its size.
set -euo pipefail

root=$1 python=$2 wheel=$3
read -ra neighbours <<<"${GRAPHOPT_NEIGHBOURS:-onnx onnxruntime openvino}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$root/models/matting_small.onnx" "$root/tests/install/beside.py" .
unset PYTHONPATH

fail() {
  echo "test-wheel: $1" >&2
  exit 1
}

(($(stat -c %s "$wheel") <= 40000000)) || fail "the wheel is over 40 MB"
"$python" -m venv env
install() { env/bin/pip install --quiet --disable-pip-version-check "$@"; }

echo "With NumPy alone"
install "$wheel"
env -i env/bin/graph-opt matting_small.onnx small.onnx --verify >/dev/null
env -i env/bin/python beside.py matting_small.onnx graphopt
package=$(echo env/lib/python3*/site-packages/graphopt)
if ldd "$package"/_native*.so "$package"/bin/* | grep -F "$root/"; then fail "those libraries come from the checkout"; fi
[[ -s $package/licenses/onednn/LICENSE && -s $package/_native.pyi ]] || fail "licences or stubs are missing"

echo "Its OpenCL loader"
drivers=$(env -i OCL_ICD_DEBUG=7 env/bin/graph-opt list backends 2>&1)
[[ $drivers == *"'/etc/OpenCL/vendors'"* ]] || fail "it does not look for the machine's drivers"

echo "Before and after ${neighbours[*]}"
install "${neighbours[@]}"
env/bin/python beside.py matting_small.onnx graphopt "${neighbours[@]}"
env/bin/python beside.py matting_small.onnx "${neighbours[@]}" graphopt
# Some packages make their symbols global, where they would take the place of any of ours that had the same name.
env/bin/python beside.py --global-symbols matting_small.onnx "${neighbours[@]}" graphopt
env/bin/python beside.py --global-symbols matting_small.onnx graphopt "${neighbours[@]}"
