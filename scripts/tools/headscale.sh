wanted_by servers || return 0
go_tool headscale scripts/tools/headscale
