# Bash completion for muster. The options and their values come from `muster --help all`.
# shellcheck shell=bash

# Fills the caller's `options`, and its `takes` with what --help says each one takes.
_muster_read_help() {
    local line word names value
    while IFS= read -r line; do
        [[ $line == '  -'* ]] || continue
        line=${line:2} names=() value=
        while [[ $line == -* ]]; do
            word=${line%%[, ]*}
            names+=("$word")
            line=${line#"$word"} line=${line#,} line=${line# }
        done
        value=${line%%  *}
        [[ $line != ' '* ]] || value=
        for word in "${names[@]}"; do
            options+=("$word")
            word=${word#-}
            takes[${word#-}]=$value
        done
    done < <("$1" --help all 2>/dev/null)
}

_muster_topics() {
    "$1" --help 2>/dev/null | sed -n '/--help TOPIC/,$s/^  \([^ ][^ ]*\) .*/\1/p'
}

# Sets the caller's `expected` to what follows the given words: option, argument or a value's name.
_muster_expect() {
    local word name left=0
    expected=option
    for word; do
        if ((left > 0)); then
            # One word will do for -genv NAME=VALUE.
            [[ $expected == 'NAME VALUE' && $word == *=* ]] && left=1
            ((--left > 0)) || expected=option
        elif [[ $word == : ]]; then
            expected=option
        elif [[ $expected == option && $word == -* ]]; then
            name=${word#-} name=${name#-}
            [[ $name && ${takes[$name]-} ]] || continue
            expected=${takes[$name]} left=1
            [[ $expected != *' '* ]] || left=2
        else
            expected=argument
        fi
    done
}

_muster() {
    local current=$2 expected words options=() kind=()
    local -A takes=()

    _muster_read_help "${1/#\~/$HOME}"
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}."
    _muster_expect "${words[@]:1:${#words[@]}-2}"
    if [[ $expected == option && ${words[-1]} == -*=* ]]; then
        _muster_expect "${words[-1]%%=*}"
        current=${current#=}
    fi

    case $expected in
    option) if [[ $current == -* ]]; then kind=(-W "${options[*]}"); else kind=(-c); fi ;;
    '[TOPIC]')
        kind=(-W "${options[*]}")
        [[ $current == -* ]] || kind=(-W "$(_muster_topics "${1/#\~/$HOME}")")
        ;;
    argument | *'|FILE' | FILE*) kind=(-f) ;;
    DIR*) kind=(-d) ;;
    HOSTS) kind=(-A hostname) ;;
    COMMAND) kind=(-c) ;;
    NAME\[* | NAMES | 'NAME VALUE') kind=(-e) ;;
    *'|'*) kind=(-W "${expected//|/ }" -X '*[[:upper:]]*') ;;
    *) return ;;
    esac
    [[ ${kind[0]} != -[cdf] ]] || compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "${kind[@]}" -- "$current")
}

complete -F _muster muster
# This file is also installed as mpirun and mpiexec, when those are muster.
[[ ${BASH_SOURCE[0]##*/} != mpi* ]] || complete -F _muster "${BASH_SOURCE[0]##*/}"
