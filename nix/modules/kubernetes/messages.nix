# The warnings that apply. Each is text, or { when, message }.
lib: builtins.concatMap (w: if builtins.isString w then [ w ] else lib.optional (w.when or false) w.message)
