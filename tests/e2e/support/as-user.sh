#!/usr/bin/env bash
# as-user.sh ID STAGE FOLDER... -- COMMAND...
#
# For root, in a mount namespace of its own. Becomes COMMAND as the user and group ID, who can reach
# each FOLDER even if it lies under one that is closed to them, such as /root. STAGE is an empty folder.
set -euo pipefail
readonly id=$1 stage=$2 search_path=$PATH
shift 2
PATH=/usr/sbin:/usr/bin:/sbin:/bin
umask 022

# Sets `closed` to the topmost folder above $1 that others may not enter.
find_closed() {
    local folder=$1
    closed=
    while folder=${folder%/*} && [[ $folder ]]; do
        (($(stat --format 0%a "$folder") & 1)) || closed=$folder
    done
}

declare -A covered=()
mount --types tmpfs --options mode=755 none "$stage"
while [[ $1 != -- ]]; do
    find_closed "$1"
    if [[ $closed ]]; then
        covered[$closed]=1
        mkdir --parents "$stage$1"
        mount --rbind "$1" "$stage$1"
    fi
    shift
done
shift
for closed in "${!covered[@]}"; do
    mount --rbind "$stage$closed" "$closed"
done
umount --lazy "$stage"
exec setpriv --reuid "$id" --regid "$id" --clear-groups env PATH="$search_path" "$@"
