#!/bin/sh
# Gets a redis-server if there is none, into the virtual environment given where that is possible.
venv=$(cd "$1" && pwd)

found() {
    command -v redis-server >/dev/null || [ -x "$venv/bin/redis-server" ]
}

from_conda() {
    for client in micromamba mamba conda; do
        command -v "$client" >/dev/null &&
            "$client" create --yes --quiet --prefix "$venv/redis" --override-channels --channel conda-forge redis-server &&
            ln -sf ../redis/bin/redis-server "$venv/bin/redis-server" && return
    done
    return 1
}

# redis-tools holds the server's program. The redis-server package would also start it as a system service.
from_apt() {
    command -v apt-get >/dev/null || return 1
    as_root=
    [ "$(id -u)" -eq 0 ] || as_root=sudo
    $as_root apt-get update -qq && $as_root apt-get install -y -qq redis-tools &&
        ln -sf "$(command -v redis-check-rdb)" "$venv/bin/redis-server"
}

from_homebrew() {
    command -v brew >/dev/null && brew install redis
}

found && exit 0
echo "Getting redis-server"
from_conda || from_apt || from_homebrew
found || echo "Could not get redis-server. The demo will replay offline, and the tests that need it will fail." >&2
