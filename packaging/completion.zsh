#compdef symtrail
# Completion for zsh. `symtrail complete` answers from the commands' option tables.

local -a typed=("${(@Q)words[2,CURRENT-1]}") lines choices

if compset -P 1 '--[^=]#='; then
  typed+=("${IPREFIX%=}" '=')
fi

lines=("${(@f)$(${(Q)~words[1]} complete "${typed[@]}" "$PREFIX" 2>/dev/null)}")
choices=("${(@)${(@)lines[2,-1]}/$'\t'/:}")
case $lines[1] in
  files) _files ;;
  folders) _directories ;;
  pids) _pids ;;
  words) _describe symtrail choices ;;
esac
