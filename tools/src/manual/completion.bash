# shellcheck shell=bash
_canele() {
    local line=${COMP_LINE:0:COMP_POINT}
    mapfile -t COMPREPLY < <(canele complete "$line" 2>/dev/null | cut -f 1)
    [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
    # To bash, a word begins again after `=`.
    [[ ${line##* } != *=* ]] || COMPREPLY=()
}
complete -o default -F _canele @NAME@
