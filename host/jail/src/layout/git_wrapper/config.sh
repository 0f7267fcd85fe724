# shellcheck shell=sh disable=SC2034,SC2119,SC2120,SC2154 # It shares variables with wrapper.sh and `eval`.
# Runs a command on a draft of the read-only config, and asks Headstall to save what it changed.

# Refuses a command whose settings could not be saved.
writes_config() {
    case $command in
    branch)
        has -u --set-upstream-to --unset-upstream --edit-description ||
            { [ "$count" -gt 0 ] && ! has -l --list -a --all -r --remotes --merged --no-merged; }
        ;;
    checkout | switch)
        has -b -B -c -C --create --force-create -t --track ||
            { [ "$count" = 1 ] && [ -n "$(namesakes_of "$first")" ]; }
        ;;
    config) sets_setting ;;
    fetch | pull)
        ! has --set-upstream || refuse "in the jail, set an upstream with 'git branch -u'"
        return 1
        ;;
    push) has -u --set-upstream || [ "$(git config --type=bool push.autoSetupRemote)" = true ] ;;
    remote)
        case $first in
        remove | rename | rm | set-url)
            refuse "the jail cannot change where a remote leads; add another, or ask the user"
            ;;
        add | set-branches) ;;
        *) return 1 ;;
        esac
        ;;
    submodule)
        case $first in
        add | absorbgitdirs | deinit | set-url | sync)
            refuse "'git submodule $first' cannot save its settings in the jail; ask the user"
            ;;
        init) return 0 ;;
        update)
            # Only this first step writes the config.
            eval "set -- $operands $paths"
            shift
            ! has --init || (run_on_draft submodule init -- "$@") || exit
            ;;
        esac
        return 1
        ;;
    worktree)
        [ "$first" = add ] && ! has --no-track -d --detach || return 1
        eval "set -- $operands"
        start=$(git rev-parse --symbolic-full-name "${3:-HEAD}" 2>/dev/null)
        if has --track || [ -n "$(namesakes_of "${3:-HEAD}")" ] ||
            { has -b -B && [ "${start#refs/remotes/}" != "$start" ]; }; then
            refuse "in the jail, make the branch first, as in 'git branch NAME origin/NAME'"
        fi
        return 1
        ;;
    *) return 1 ;;
    esac
}

sets_setting() {
    ! has --global --system -f --file --blob -l --list || return
    ! has --get --get-all --get-regexp --get-urlmatch --get-color --get-colorbool || return
    eval "set -- $operands"
    case $first in
    get | list) return 1 ;;
    set) shift ;;
    edit) return 0 ;;
    esac
    has --unset --unset-all --remove-section -e --edit || [ $# -gt 1 ] || return
    case $1 in core.hooks[Pp]ath)
        # Husky 9 names a folder `_`. It stops quietly if this fails, and else writes hooks there.
        case ${2-} in */_) refuse 'hooks are not installed in the jail' ;; esac
        if [ -n "${npm_lifecycle_event-}" ]; then
            echo 'warning: hooks are not installed in the jail' >&2
            exit 0
        fi
        ;;
    esac
}

# Git finds its config in the "common" folder. So the draft lies in a folder of links to the rest.
run_on_draft() {
    scratch=$(mktemp -d) || exit
    request=$common/config.${scratch##*.}
    trap 'rm -rf "$scratch" "$request".*' EXIT
    trap 'exit 130' HUP INT TERM
    draft=$scratch/top/.git
    mkdir -p "$draft" "$scratch/hooks" && ln -s "$common"/* "$draft" || exit
    rm -f "$draft/config" "$draft"/*.lock
    # An include's path starts from the config's folder.
    if grep -qi '\[include' "$common/config"; then
        ln -s "${common%/*}"/* "${common%/*}"/.[!.]* "$scratch/top" 2>/dev/null
    fi
    cat "$common/config" >"$scratch/old" && cp "$scratch/old" "$draft/config" || exit

    if [ "$1" != config ]; then
        # Hooks must see the real repository, and no upkeep may outlast the draft.
        hooks=$(git rev-parse --path-format=absolute --git-path hooks)
        for hook in "$hooks"/*; do
            case $hook in *.sample) continue ;; esac
            [ ! -x "$hook" ] || ln -s /run/git/hook.sh "$scratch/hooks/${hook##*/}"
        done
        set -- -c "core.hooksPath=$scratch/hooks" -c gc.auto=0 -c maintenance.auto=false "$@"
    fi
    (export GIT_COMMON_DIR="$draft" HEADSTALL_GIT_HOOKS="${hooks-}" && git "$@")
    status=$?

    # Renaming the main worktree's branch replaces the link to its HEAD.
    if [ ! -L "$draft/HEAD" ] && read -r _ branch <"$draft/HEAD"; then
        "$real" --git-dir="$common" symbolic-ref HEAD "$branch" || status=1
    fi
    cmp -s "$scratch/old" "$draft/config" || save_draft
    exit "$status"
}

# Headstall takes the request away, and leaves a reason if it refuses.
save_draft() {
    { cat "$scratch/old" && printf '\0' && cat "$draft/config"; } >"$request.part" &&
        mv "$request.part" "$request.request" || exit
    polls=0
    while [ -e "$request.request" ]; do
        polls=$((polls + 1))
        [ "$polls" -le 3000 ] || refuse "could not save $common/config; is it locked?"
        sleep 0.01
    done
    [ ! -e "$request.refusal" ] || refuse "$(cat "$request.refusal")"
}
