#!/bin/sh
# Wraps Git in a jail, where parts of the workspace's repository are read-only. Git
# does half of a command when it meets such a part, so this refuses the command first, or has
# Headstall save the settings. It prevents accidents. The mounts are what stops an attack.

real=/run/git/0/bin/git
name=${0##*/}
case $name in git-*) exec "$real" "${name#git-}" "$@" ;; esac
# Git runs itself for the steps of a command, and the command was checked as a whole.
[ -z "${HEADSTALL_IN_GIT-}" ] || exec "$real" "$@"
export HEADSTALL_IN_GIT=1

newline='
'

# Appends words to the list with this name, quoted for `eval`.
append() {
    list=$1
    shift
    for rest; do
        quoted=
        while case $rest in *\'*) ;; *) false ;; esac do
            quoted="$quoted${rest%%\'*}'\\''" rest=${rest#*\'}
        done
        eval "$list=\"\$$list '\$quoted\$rest'\""
    done
}

# The real Git, with the options that came before the command.
git() {
    eval "\"\$real\" $globals \"\$@\""
}

refuse() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# Sorts a command's arguments into $flags, $operands and $paths, which are those after `--`.
# $1 names the options that take a value.
parse() {
    valued=" $1 " flags=$newline operands='' paths='' count=0 first='' second='' has_dashes=''
    shift
    while [ $# -gt 0 ]; do
        word=$1
        shift
        case $word in
        --)
            has_dashes=1
            append paths "$@"
            break
            ;;
        --*)
            case $valued in *" $word "*) [ $# = 0 ] || { word=$word=$1 && shift; } ;; esac
            flags=$flags$word$newline
            ;;
        -?*)
            word=${word#-}
            while [ -n "$word" ]; do
                flag=-${word%"${word#?}"} word=${word#?}
                case $valued in *" $flag "*)
                    [ -n "$word" ] || [ $# = 0 ] || { word=$1 && shift; }
                    flag=$flag=$word word=
                    ;;
                esac
                flags=$flags$flag$newline
            done
            ;;
        *)
            [ "$word" != - ] || word='@{-1}'
            count=$((count + 1))
            case $count in 1) first=$word ;; 2) second=$word ;; esac
            append operands "$word"
            ;;
        esac
    done
}

# Whether one of these options was given. Its value is then in $value.
has() {
    value=
    for flag; do
        case $flags in
        *"$newline$flag="*)
            value=${flags##*"$newline$flag="} value=${value%%"$newline"*}
            return 0
            ;;
        *"$newline$flag$newline"*) return 0 ;;
        esac
    done
    return 1
}

commit_of() {
    git rev-parse --quiet --verify "$1^{commit}" 2>/dev/null
}

# The remotes' branches that Git would track for a name that is no commit.
namesakes_of() {
    commit_of "$1" >/dev/null || git for-each-ref --format='%(objectname)' "refs/remotes/*/$1"
}

# Returns if Git is to run the command as it was given.
intercept() {
    while :; do
        case ${1-} in
        -C | -c | --git-dir | --work-tree | --namespace | --config-env | --attr-source)
            [ $# -gt 1 ] || return
            append globals "$1" "$2"
            shift
            ;;
        '' | -h | --help | -v | --version) return ;;
        -*) append globals "$1" ;;
        *) break ;;
        esac
        shift
    done
    command=$1
    shift
    case $command in
    branch | checkout | config | fetch | pull | push | remote | submodule | switch | worktree) ;;
    am | apply | bisect | cherry-pick | merge | rebase | reset | restore | revert | rm | stash)
        [ -e /run/git/files.sh ] || return
        ;;
    add | cat-file | commit | diff | grep | log | ls-files | rev-list | show | status) return ;;
    rev-parse)
        # Husky 7 and 8 ask this before they write their hooks, and stop quietly if it fails.
        [ $# = 0 ] || return
        case ${npm_lifecycle_script-} in *husky*) refuse 'hooks are not installed in the jail' ;; esac
        return
        ;;
    *)
        case $aliases in *" $command "*) return ;; esac
        aliases="$aliases $command "
        meaning=$(git config --get "alias.$command" 2>/dev/null) || return
        case $meaning in !*) return ;; esac
        ! git --list-cmds=builtins | grep -qxF -e "$command" || return
        arguments=''
        while IFS= read -r word; do append arguments "$word"; done <<END
$(printf '%s\n' "$meaning" | xargs printf '%s\n')
END
        eval "intercept $arguments \"\$@\""
        return
        ;;
    esac

    common=$(git rev-parse --path-format=absolute --git-common-dir 2>/dev/null)
    IFS= read -r own </run/git/repository
    [ "$common" = "$own" ] || return
    case $command in
    am | apply) valued='-p -C --directory --exclude --include --whitespace' ;;
    branch) valued='-u --set-upstream-to --contains --no-contains --points-at --sort --format' ;;
    checkout) valued='-b -B --orphan --conflict --pathspec-from-file' ;;
    cherry-pick | revert) valued='-m --mainline --strategy -X --strategy-option --cleanup' ;;
    config) valued='-f --file --blob -t --type --default --comment --value' ;;
    merge) valued='-m --message -F --file -s --strategy -X --strategy-option --into-name' ;;
    pull) valued='-s --strategy -X --strategy-option --depth --deepen -o --upload-pack' ;;
    rebase) valued='--onto -s --strategy -X --strategy-option -x --exec -C --empty --whitespace' ;;
    restore) valued='-s --source --conflict --pathspec-from-file' ;;
    stash) valued='-m --message --pathspec-from-file' ;;
    switch) valued='-c -C --create --force-create --orphan --conflict' ;;
    worktree) valued='-b -B --reason' ;;
    *) valued= ;;
    esac
    parse "$valued" "$@"
    ! has -h --help || return
    if [ -e /run/git/files.sh ]; then
        # shellcheck source-path=SCRIPTDIR source=files.sh
        . /run/git/files.sh
        check_files
    fi
    # The mount on the config is gone once the user has replaced the file.
    if [ ! -w "$common/config" ]; then
        # shellcheck source-path=SCRIPTDIR source=config.sh
        . /run/git/config.sh
        ! writes_config "$@" || run_on_draft "$command" "$@"
    fi
}

globals='' aliases=''
intercept "$@"
exec "$real" "$@"
