# shellcheck shell=bash
# What the scripts share. Source it; it moves to the checkout's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installed tools stay outside the checkout, so that every clone shares them.
export HEADSTALL_TOOLS=${HEADSTALL_TOOLS:-$HOME/.cache/headstall-dev}
export PATH=$HEADSTALL_TOOLS/python/bin:$HEADSTALL_TOOLS/nodejs/bin:$HEADSTALL_TOOLS/debian/usr/bin:$PATH:$HEADSTALL_TOOLS/whisper/bin

fail() {
    echo "error: $*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

# conda_install FOLDER PACKAGE...
conda_install() {
    has micromamba && micromamba create --yes --quiet --prefix "$HEADSTALL_TOOLS/$1" \
        --override-channels --channel conda-forge "${@:2}"
}

apt_as_root() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [[ $EUID == 0 ]] || as_root=(sudo "${as_root[@]}")
    has apt-get && "${as_root[@]}" apt-get -qq "$@"
}

# apt_install PACKAGE...
apt_install() {
    apt_as_root update && apt_as_root install --yes "$@"
}

# apt_unpack PACKAGE, for a server: installing it would start it, on every address.
apt_unpack() {
    mkdir -p "$HEADSTALL_TOOLS/debian"
    apt_as_root update && (
        cd "$HEADSTALL_TOOLS/debian" && apt-get -qq download "$1" &&
            dpkg-deb --extract "$1"_*.deb . && rm "$1"_*.deb
    )
}

# pip_install REQUIREMENTS_FILE
pip_install() {
    local python=$HEADSTALL_TOOLS/python
    [[ -x $python/bin/pip ]] || python3 -m venv "$python" || fail "install Python 3.11 or later, with venv"
    "$python/bin/pip" install --quiet --disable-pip-version-check --requirement "$1"
}

# The folder of PostgreSQL's server, which Debian keeps off the PATH.
postgres_programs() {
    local file
    for file in "$HEADSTALL_TOOLS"/postgresql/bin/pg_ctl /usr/lib/postgresql/*/bin/pg_ctl "$(command -v pg_ctl)"; do
        [[ -x $file ]] && dirname "$file" && return
    done
}
