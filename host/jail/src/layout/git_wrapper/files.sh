# shellcheck shell=sh disable=SC2034,SC2119,SC2120,SC2154 # It shares variables with wrapper.sh and `eval`.
# Refuses a command that would write a read-only file of the work tree.
#
# Most functions here print paths from the top of the work tree, one to a line. What they cannot
# work out they leave to Git, which reports a bad argument better.

check_files() {
    top=$(git rev-parse --show-toplevel 2>/dev/null) || return
    case $command in
    am | apply)
        ! has --abort --continue --quit -r --resolved --show-current-patch --skip || return
        ! has --cached --check --numstat --stat --summary || has --apply || return
        # A pipe can be read only once, so Git gets a copy.
        if [ "$count$paths" = 0 ] || [ "$first" = '@{-1}' ]; then
            input=$(mktemp) && cat >"$input" || exit
            exec <"$input" 3<"$input"
            rm "$input"
            operands='<&3'
        fi
        ;;
    pull)
        ! has --dry-run || return
        eval "git fetch --quiet $operands" || exit
        ;;
    esac
    blocked=$(written 2>/dev/null | sort -u | read_only)
    [ -n "$blocked" ] || return
    case $command in
    stash) fix="Name only files that you can write, as in 'git stash -- .'" ;;
    rm) fix="Name only files that you can write" ;;
    reset | restore) fix="Name only files that you can write, as in 'git restore -SW .'" ;;
    *) fix="To take only files that you can write, use 'git restore --source=COMMIT .'" ;;
    esac
    refuse "git $command would change files that are read-only in the jail, so it did not run:
$(printf '%s\n' "$blocked" | sed -n '1,20s/^/    /p; 21s/.*/    and more/p')
Files outside the workspace are read-only, and so are Git's hooks.
$fix. Or ask the user to run
this command or, for files outside the workspace, to start Headstall in $top."
}

# Keeps the paths that a mount protects.
read_only() {
    while IFS= read -r path; do
        file=$top/$path folder=${file%/*}
        until [ -d "$folder/" ]; do folder=${folder%/*}; done
        # A hidden file is a device. Git can replace one that only lacks the permission to write.
        if [ ! -w "$folder" ] || [ -c "$file" ] ||
            { [ -f "$file" ] && [ ! -w "$file" ] && [ -n "$(find "$file" -type f -perm -200)" ]; }; then
            [ -z "$path" ] || printf '%s\n' "$path"
        fi
    done
}

written() {
    case $command in
    am) eval "cat $operands $paths" | git -C "$top" apply --numstat -z | lines | cut -f 3- ;;
    apply) eval "cat $operands $paths" | git apply --numstat -z | lines | cut -f 3- ;;
    bisect) bisected ;;
    checkout | switch) checked_out ;;
    cherry-pick | revert)
        if has --abort --continue --skip; then
            resumed sequencer/head sequencer/todo --cached
        else
            eval "picked $operands"
        fi
        ;;
    merge)
        if has --abort; then changed --cached; fi
        has --abort --continue --quit || eval "merged ${operands:-'@{upstream\}'}"
        ;;
    pull) pulled ;;
    rebase) rebase_as_told ;;
    reset)
        if has --hard; then changed "${first:-HEAD}" --; fi
        if has --merge; then changed --cached "${first:-HEAD}" --; fi
        if has --keep; then changed HEAD "${first:-HEAD}" --; fi
        ;;
    restore)
        has -W --worktree || ! has -S --staged || return
        has -s --source || { has -S --staged && value=HEAD; }
        eval "changed \${value:+\"\$value\"} -- $operands $paths"
        ;;
    rm) has --cached -n --dry-run || eval "listed -- $operands $paths" ;;
    stash) stashed ;;
    esac
}

lines() {
    tr '\n\0' '?\n'
}

changed() {
    git diff --name-only -z --no-renames --no-relative --ignore-submodules=dirty "$@" | lines
}

listed() {
    git ls-files -z --full-name "$@" | lines
}

# What each commit of a range changes.
logged() {
    git log --format= --name-only -z --no-renames --no-relative --root --no-show-signature "$@" -- | lines
}

uncommitted() {
    changed HEAD --
    changed --cached
}

is_on() {
    [ "$(git config --type=bool-or-str --get "$1")" = true ]
}

# $1 is the command whose setting counts.
autostashed() {
    if ! has --no-autostash && { has --autostash || is_on "$1.autostash"; }; then uncommitted; fi
}

# The tree that a merge into HEAD gives, conflicts and all. Git has had this since 2.38.
merge_tree() {
    git merge-tree --write-tree --no-messages "$@" | sed -n 1p | grep .
}

checked_out() {
    if [ "$command" = checkout ] && ! has -b -B --orphan; then
        source=$first
        if [ -z "$has_dashes" ] && [ -n "$first" ]; then
            # With no `--`, only the first operand can be a commit.
            eval "set -- $operands"
            if commit_of "$first" >/dev/null || [ -n "$(namesakes_of "$first")" ]; then
                shift
            else
                source=
            fi
            append paths "$@"
        fi
        if [ -n "$paths" ] || has -p --patch --pathspec-from-file; then
            # A file that the source lacks is left alone.
            has --no-overlay || paths="--diff-filter=a -- $paths"
            ! has --no-overlay || paths="-- $paths"
            eval "changed \${source:+\"\$source\"} $paths"
            return
        fi
    elif [ "$command" = switch ] && has --orphan; then
        listed -- :/
        return
    fi
    for target in $(commit_of "${first:-HEAD}" || namesakes_of "$first"); do
        changed HEAD "$target" -- || listed -- :/
        commit_of HEAD >/dev/null || changed --cached "$target" --
        if has -f --force --discard-changes; then changed "$target" --; fi
    done
}

merged() {
    autostashed merge
    if has -s --strategy && [ "$value" = ours ]; then return; fi
    for other; do
        if ! commit_of HEAD >/dev/null; then
            changed --cached "$other" --
        elif tree=$(merge_tree --allow-unrelated-histories HEAD "$other"); then
            changed HEAD "$tree" --
            # If local changes are in a true merge's way, Git resets all of them and puts them back.
            git merge-base --is-ancestor HEAD "$other" && ! has --no-ff && continue
            git update-index -q --refresh >/dev/null
            { git diff --cached --quiet && git read-tree -n -m -u HEAD "$tree"; } || uncommitted
        else
            changed "HEAD...$other" --
        fi
    done
}

pulled() {
    # shellcheck disable=SC2046 # These are ids.
    set -- $(sed -n 's/^\([0-9a-f]*\)		.*/\1/p' "$(git rev-parse --path-format=absolute --git-path FETCH_HEAD)")
    setting() { git config --type=bool-or-str --get "$1"; }
    if has --no-rebase --ff-only; then
        value=false
    elif ! has -r --rebase; then
        value=$(setting "branch.$(git branch --show-current).rebase" || setting pull.rebase || echo false)
    fi
    if [ "$value" = false ] || ! commit_of HEAD >/dev/null; then
        merged "$@"
    elif [ $# = 1 ]; then
        rebased "$1" "$1" HEAD
    fi
}

# What commits change when each is applied alone.
picked() {
    has -m --mainline
    for commit in $(git rev-list --no-walk "$@" --); do
        from=$commit^${value:-1} to=$commit
        [ "$command" != revert ] || { to=$from from=$commit; }
        if commit_of "$commit^" >/dev/null; then changed "$from" "$to" --; else logged "$commit"; fi
        # A file may have been moved since.
        if tree=$(merge_tree --merge-base="$from" HEAD "$to"); then changed HEAD "$tree" --; fi
    done
}

rebase_as_told() {
    if has --abort --continue --skip; then
        resumed rebase-merge/orig-head rebase-merge/git-rebase-todo ''
    elif has --root; then
        if has --onto; then rebased "$value" "$value" "${first:-HEAD}"; else logged "${first:-HEAD}"; fi
    elif ! has --quit --edit-todo --show-current-patch; then
        upstream=${first:-'@{upstream}'} branch=${second:-HEAD}
        has --onto || { has --keep-base && value=$upstream...$branch; } || value=$upstream
        case $value in *...*)
            left=${value%...*} right=${value#*...}
            value=$(git merge-base "${left:-HEAD}" "${right:-HEAD}")
            ;;
        esac
        rebased "$value" "$upstream" "$branch"
    fi
}

# Takes the new base, the upstream and the branch.
rebased() {
    autostashed rebase
    if has -i --interactive -f --force-rebase --no-ff -x --exec --autosquash --signoff ||
        [ "$(git merge-base "$2" "$3")" != "$(commit_of "$1")" ] ||
        [ -n "$(git rev-list -1 --merges "$2..$3" --)" ]; then
        changed HEAD "$1" --
        logged "$2..$3"
    else
        # The branch is up to date, so Git only switches to it.
        changed HEAD "$3" --
    fi
}

# For a sequence that has stopped. Takes the files that hold its start and its steps, and
# `--cached` if Git spares unstaged changes when it gives up a step.
resumed() {
    git_dir=$(git rev-parse --absolute-git-dir)
    if has --abort; then
        changed ${3:+"$3"} "$(cat "$git_dir/$1" || echo HEAD)" --
        return
    fi
    if has --skip; then changed ${3:+"$3"} HEAD --; fi
    sed -n 's/^[a-z]* \(-[cC] \)\{0,1\}\([0-9a-f]\{4,\}\).*/\2/p' "$git_dir/$2" |
        while read -r commit; do logged -1 "$commit"; done
}

stashed() {
    eval "set -- $operands"
    [ $# = 0 ] || shift
    case ${first:-push} in
    push | save)
        [ "$first" != save ] || set --
        eval "set -- \"\$@\" $paths"
        [ $# -gt 0 ] || set -- :/
        changed --cached -- "$@"
        has -S --staged || changed HEAD -- "$@"
        if has -u --include-untracked; then listed --others --exclude-standard -- "$@"; fi
        if has -a --all; then listed --others -- "$@"; fi
        ;;
    apply | pop | branch)
        [ "$first" != branch ] || [ $# = 0 ] || shift
        case ${1:-0} in *[!0-9]*) stash=$1 ;; *) stash="stash@{${1:-0}}" ;; esac
        [ "$first" != branch ] || changed HEAD "$stash^" --
        # A stash also holds what was staged and stayed in place, which needs no writing.
        { changed "$stash^" "$stash" -- && changed --cached "$stash" --; } | sort | uniq -d
        git ls-tree -rz --name-only --full-tree "$stash^3" | lines
        ;;
    esac
}

# Git may check out any commit between the marked ones.
bisected() {
    git_dir=$(git rev-parse --absolute-git-dir)
    ! has --no-checkout && [ ! -e "$git_dir/BISECT_HEAD" ] || return
    eval "set -- $operands"
    case $first in
    '' | help | log | terms | view | visualize) return ;;
    reset)
        changed HEAD "${second:-$(cat "$git_dir/BISECT_START")}" --
        return
        ;;
    run) set -- ;;
    *) shift ;;
    esac
    # shellcheck disable=SC2046 # These are ids.
    set -- HEAD "$@" $(git for-each-ref --format='%(objectname)' refs/bisect)
    logged "$@" "^$(git merge-base --octopus "$@")"
}
