# A module's failed assertions, as problems.
guard: path: config:
let
  inherit (import ../diagnose/problem.nix) problem;
  failed = a: if a.assertion then [ ] else [ (problem (path ++ [ "assertions" ]) a.message "") ];
  count = guard 0 (builtins.length config.assertions);
in
builtins.concatLists (builtins.genList (i: guard [ ] (failed (builtins.elemAt config.assertions i))) count)
