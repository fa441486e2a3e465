#compdef symtrail
# Completion for zsh. It reads symtrail's own help, and so is never out of date.

local -a command=($words[1]) lines choices
local line about

while lines=("${(@f)$($command --help 2>/dev/null)}"); [[ $lines[1] == *' COMMAND [FLAGS]'* ]]; do
  if (( $#command + 1 == CURRENT )); then
    for line in "${(@)lines[3,-1]}"; do
      [[ $line =~ '^  ([a-z0-9-]+) +(.*)' ]] || break
      choices+=("$match[1]:$match[2]")
    done
    _describe command choices
    return
  fi
  command+=($words[$#command+1])
done

if [[ $PREFIX == -* ]]; then
  for line in $lines; do
    [[ $line =~ '^ {1,6}-' ]] || continue
    [[ $line[21,23] == ?' '[^-\ ]* ]] && about=:$line[23,-1] line=$line[1,21] || about=
    choices+=(${^${(M)${(s: :)line//,/ }:#--*}%%[=\[]*}$about)
  done
  _describe -o option choices
else
  _files
fi
