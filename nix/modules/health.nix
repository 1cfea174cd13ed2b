# The type of a machine's or a service's health check.
{ lib, nxd }:
nxd.record {
  http = nxd.optional lib.types.str "A URL that must answer with a success status.";
  tcp = nxd.optional lib.types.str "A `host:port` that must accept a connection.";
  command = nxd.optional (lib.types.listOf nxd.types.text) "A command that must exit with 0.";
  timeout = nxd.optional nxd.types.duration "How long the check may take to pass.";
}
