#compdef tensorc
# tensorc itself says what can come next. Where it offers nothing, zsh offers files.
local -a before=("${(@)words[2,CURRENT-1]}") offers
compset -P 1 '-*=' && before+=("${IPREFIX%=}")
offers=(${(f)"$(${(Q)~words[1]} --complete "${before[@]}" "$PREFIX" 2>/dev/null)"})
compadd -a offers || _files
