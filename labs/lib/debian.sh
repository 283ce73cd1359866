# shellcheck shell=bash
# Unpacks Debian packages of any release and architecture into a folder.
# Nothing is installed, and root is not needed. The caller defines `die`.

# shellcheck disable=SC2034 # for the callers
lab_cache=${XDG_CACHE_HOME:-$HOME/.cache}/hvtrace-lab

# debian_open STATE SUITE ARCH: start a private apt state, in which no package is installed.
# HVTRACE_DEBIAN_MIRROR overrides the mirror that this host's apt uses.
debian_open() {
    local mirror=${HVTRACE_DEBIAN_MIRROR-}
    debian_state=$1
    if [[ -z $mirror ]]; then
        # shellcheck disable=SC2016 # apt expands this, not the shell
        mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | awk '/\/debian\/$/ && !n++')
    fi
    [[ -n $mirror ]] || die "apt's sources name no Debian mirror; set HVTRACE_DEBIAN_MIRROR"
    rm -rf "$debian_state"
    mkdir -p "$debian_state"/{lists,archives}/partial
    echo "deb [arch=$3 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" \
        >"$debian_state/sources"
    : >"$debian_state/status"
    debian_options=(-o "Dir::Etc::SourceList=$debian_state/sources" -o Dir::Etc::SourceParts=-
        -o "Dir::State=$debian_state" -o "Dir::State::Status=$debian_state/status" -o "Dir::Cache=$debian_state"
        -o "APT::Architecture=$3" -o "APT::Architectures=$3" -o Acquire::Retries=3
        -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1)
    apt-get -qq "${debian_options[@]}" update || die "cannot read Debian's package lists from $mirror"
}

# debian_download PACKAGE...: these packages alone.
debian_download() {
    (cd "$debian_state/archives" && apt-get -qq "${debian_options[@]}" download "$@") || die "cannot download $*"
}

# debian_download_tree PACKAGE...: these packages and all that they depend on.
debian_download_tree() {
    apt-get -qq "${debian_options[@]}" install --download-only --no-install-recommends "$@" ||
        die "cannot download $*"
}

# debian_download_kernel METAPACKAGE: the kernel that it currently stands for.
debian_download_kernel() {
    debian_download "$(apt-cache "${debian_options[@]}" depends "$1" | awk '/Depends: linux-image/ {print $2}')"
}

# debian_unpack DIR: unpack what was downloaded, and drop the apt state.
debian_unpack() {
    local deb
    mkdir -p "$1"
    for deb in "$debian_state"/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$1"
    done
    rm -rf "$debian_state"
}
