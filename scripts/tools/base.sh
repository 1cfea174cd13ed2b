# Nix, and a static busybox from which small closures are built.
wanted_by demo test bench || return 0
debian nix-bin busybox-static

wanted_by test bench || return 0
have jq || debian jq
have git || debian git
have ssh-keygen || debian openssh-client
