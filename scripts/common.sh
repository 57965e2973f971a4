# Shared by the scripts in this folder, which all work from the root of the checkout.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

step() {
    printf '\n== %s (%d s)\n' "$1" "$SECONDS"
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    local package missing=() as_root=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian; make sure that you have the equivalents of: $*" >&2
        return
    fi
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    step "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    [[ ${has_package_lists-} ]] || "${as_root[@]}" apt-get update -qq
    has_package_lists=true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

need_build_tools() {
    need_packages gcc g++ libc6-dev meson ninja-build pkg-config llvm-19-dev clang-19 lld-19 \
        libprotobuf-c-dev protobuf-c-compiler libstb-dev binaryen glslang-dev spirv-tools \
        libvulkan-dev libexif-dev libjansson-dev
}

need_wheel_tools() {
    need_build_tools
    need_packages liblld-19-dev libpolly-19-dev libzstd-dev zlib1g-dev
}

need_python() {
    need_packages ca-certificates python3 python3-venv
}

# Makes .venv hold the pinned Python tools, and puts it first on the path.
need_python_tools() {
    need_python
    if ! cmp -s requirements-dev.txt .venv/requirements-dev.txt; then
        step "Installing requirements-dev.txt into .venv"
        python3 -m venv .venv
        .venv/bin/pip install --quiet --requirement requirements-dev.txt
        cp requirements-dev.txt .venv/
    fi
    PATH=$PWD/.venv/bin:$PATH
}

# need_environment FOLDER FILE. Makes the folder hold the conda environment that the file describes.
need_environment() {
    ! cmp -s "$2" "$1/environment.yml" || return 0
    if ! command -v micromamba >/dev/null; then
        echo "These models need micromamba on the path, to install PyTorch." >&2
        exit 1
    fi
    step "Installing $2 into $1"
    rm -rf "$1"
    PIP_COMPILE=0 micromamba create --quiet --yes --prefix "$PWD/$1" --file "$2"
    cp "$2" "$1/"
}

# PyTorch and its ONNX exporters.
need_exporters() {
    need_environment .cache/exporters tests/pretrained/environment.yml
}

# The tools that make the field models, unless FIELD_MODELS names a folder that has those.
need_converters() {
    [[ ${FIELD_MODELS-} ]] || need_environment .cache/converters bench/field/environment.yml
}

# Node is often not Debian's.
need_node() {
    command -v node >/dev/null || need_packages nodejs
    if ! node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)'; then
        echo "The tests need Node.js 20 or newer, but this is $(node --version)." >&2
        exit 1
    fi
}

# Installs Chromium, and the pinned JavaScript tools into node_modules.
need_web_tools() {
    need_node
    command -v npm >/dev/null || need_packages npm
    need_packages chromium
    if ! cmp -s package-lock.json node_modules/package-lock.json; then
        step "Installing package.json into node_modules"
        npm ci --ignore-scripts --no-audit --no-fund
        cp package-lock.json node_modules/
    fi
}

# build_in FOLDER [MESON OPTION ...]. Configuring again finds what was installed since last time.
build_in() {
    local again=()
    [[ ! -f $1/build.ninja ]] || again=(--reconfigure)
    meson setup "${again[@]}" "$@"
    meson compile -C "$1"
}
