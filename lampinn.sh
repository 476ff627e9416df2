#!/usr/bin/env bash
# Runs lampinn from a checkout, first setting up a virtual environment in .venv/ if need be.
#
#   ./lampinn.sh run elasticity --out out/elasticity    any lampinn command
#   ./lampinn.sh test [PYTEST OPTIONS]                  the tests
#   ./lampinn.sh bench [PYTEST OPTIONS]                 the benchmarks
#   ./lampinn.sh lint                                   ruff, clang-format and mypy
#
# It needs Python 3.11 or later (set PYTHON to choose one) and a C++17 compiler (CXX).
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=$root/.venv

fail() {
    echo "lampinn.sh: $1" >&2
    exit 2
}

# set_up EXTRAS: does nothing if they were installed since the build's inputs last changed.
set_up() {
    local stamp=$venv/installed-$1 python=${PYTHON:-python3} compiler=${CXX:-c++}
    local inputs=("$root"/{pyproject.toml,setup.py,constraints.txt,csrc})
    export PATH=$venv/bin:$PATH
    [[ -e $stamp && -z $(find "${inputs[@]}" -newer "$stamp") ]] && return

    command -v "${compiler%% *}" >/dev/null ||
        fail "no C++ compiler '$compiler': install g++ or clang++, or set CXX"
    if [[ ! -x $venv/bin/pip ]]; then
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            fail "'$python' is not Python 3.11 or later: set PYTHON to one that is"
        "$python" -m venv "$venv"
    fi
    echo "Installing lampinn into $venv" >&2
    local install=(pip install --quiet --disable-pip-version-check -c "$root/constraints.txt")
    # On its own and first, so that nothing else chooses a build of torch.
    "${install[@]}" torch >&2
    "${install[@]}" --editable "$root${1:+[$1]}" >&2
    touch "$stamp"
}

gpu_extra=
command -v nvidia-smi >/dev/null && gpu_extra=cuda

case ${1:-} in
test)
    # NVRTC needs no GPU, so the CUDA kernels are compiled wherever NVIDIA ships it.
    if [[ $(uname) == Linux ]]; then set_up test,cuda; else set_up test; fi
    cd "$root"
    OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
        exec pytest --numprocesses auto --maxprocesses 8 --dist loadfile "${@:2}"
    ;;
bench)
    set_up "bench${gpu_extra:+,cuda}"
    cd "$root"
    exec pytest benchmarks/ "${@:2}"
    ;;
lint)
    set_up lint
    cd "$root"
    ruff check .
    ruff format --check .
    find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' |
        xargs clang-format --dry-run -Werror
    mypy
    ;;
*)
    set_up "$gpu_extra"
    exec lampinn "${@:---help}"
    ;;
esac
