# Fish completion for muster. The options and topics come from `muster --help`.

function __muster_options
    muster --help all | string replace -rf '^  (-[^ ,]+(, -[^ ,]+)*).*' '$1' | string split ', '
end

function __muster_topics
    muster --help | sed -n '/--help TOPIC/,$s/^  \([^ ][^ ]*\) .*/\1/p'
end

complete -c muster -n 'string match -q -- "-*" (commandline -ct)' -f -a '(__muster_options)'
complete -c muster -s h -l help -x -a '(__muster_topics)'
complete -c muster -s H -l host -x -a '(__fish_print_hostnames)'
