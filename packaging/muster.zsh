#compdef muster
# Zsh completion for muster. The options and topics come from `muster --help`.

if [[ $PREFIX == -* ]]; then
    compadd -- $(${~words[1]} --help all |
        sed -nE 's/^  (-[^ ,]+(, -[^ ,]+)*).*/\1/p' | tr -d ,)
elif [[ $words[CURRENT-1] == (--help|-h) ]]; then
    compadd -- $(${~words[1]} --help | sed -n '/--help TOPIC/,$s/^  \([^ ][^ ]*\) .*/\1/p')
elif [[ $words[CURRENT-1] == (--host|-H) ]]; then
    _hosts
else
    _alternative 'files:file:_files' 'commands:command:_command_names -e'
fi
