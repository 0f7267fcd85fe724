#!/bin/sh
# Runs the hook of this name without what config.sh gave Git for its draft.

unset GIT_COMMON_DIR
GIT_CONFIG_PARAMETERS=${GIT_CONFIG_PARAMETERS%\'core.hooksPath*}
exec "$HEADSTALL_GIT_HOOKS/${0##*/}" "$@"
