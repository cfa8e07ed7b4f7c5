#compdef @NAME@
local -a offers
offers=(${(f)"$(canele complete "${words[1,CURRENT]}" 2>/dev/null)"})
offers=(${${offers%$'\t'}/$'\t'/:})
local -a open=(${(M)offers:#[^:]#=:*}) closed=(${offers:#[^:]#=:*})
if (($#offers)); then _describe canele closed -- open -S ''; else _files; fi
