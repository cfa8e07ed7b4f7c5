function __canele_offers
    canele complete (string join ' ' -- (commandline -opc) '')(commandline -ct | string collect --allow-empty) 2>/dev/null
end
complete -c @NAME@ -n '__canele_offers | string length -q' -f -a '(__canele_offers)'
