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
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# Makes .venv hold the pinned Python tools, and puts it first on the path.
need_python_tools() {
    need_packages ca-certificates python3 python3-venv
    if ! cmp -s requirements-dev.txt .venv/requirements-dev.txt; then
        step "Installing requirements-dev.txt into .venv"
        python3 -m venv .venv
        .venv/bin/pip install --quiet --requirement requirements-dev.txt
        cp requirements-dev.txt .venv/
    fi
    PATH=$PWD/.venv/bin:$PATH
}

# build_in FOLDER [MESON OPTION ...]. Configuring again finds what was installed since last time.
build_in() {
    local again=()
    [[ ! -f $1/build.ninja ]] || again=(--reconfigure)
    meson setup "${again[@]}" "$@"
    meson compile -C "$1"
}
