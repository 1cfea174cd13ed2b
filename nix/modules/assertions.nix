{ lib, nxd, ... }:
{
  options = {
    assertions = nxd.withDefault (lib.types.listOf lib.types.unspecified) [ ] "Conditions that must hold, each `{ assertion, message }`.";
    warnings = nxd.withDefault (lib.types.listOf lib.types.str) [ ] "Messages that `nxd-eval` prints.";
  };
}
