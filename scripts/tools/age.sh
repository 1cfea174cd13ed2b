wanted_by test || return 0
have age-keygen || debian age
