# shellcheck shell=bash
# tensorc itself says what can come next. Where it offers nothing, bash offers files.
_tensorc() {
  local words=() word
  # bash splits --flag=value into three words.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
    [[ $word == = ]] || words+=("$word")
  done
  [[ ${COMP_WORDS[COMP_CWORD]} != = ]] || words+=("")
  mapfile -t COMPREPLY < <("${1/#\~\//$HOME/}" --complete "${words[@]}" 2>/dev/null)
}
complete -o default -F _tensorc tensorc
