# See docs/providers/tailscale.md.
{ config, lib, nxd, ... }:
let
  inherit (lib) types;
  strings = types.listOf types.str;
  after = ids: fields: fields // lib.optionalAttrs (ids != [ ]) { dependsOn = fields.dependsOn or [ ] ++ ids; };

  # A tag can be given only once the policy defines it.
  afterPolicy = fields:
    let
      here = policy: policy.provider == null || policy.provider == fields.provider or policy.provider;
      stays = policy: here policy && policy.absent != true;
    in
    after (lib.optionals (fields ? aclTags) (map (name: "tailscale-policy:${name}") (lib.attrNames (lib.filterAttrs (_: stays) config.resources.tailscale-policy)))) fields;
in
{
  imports = [
    (nxd.kind "tailscale" {
      description = "A tailnet.";
      options = nxd.http // {
        url = nxd.optional types.str "Where the API is. The default is Tailscale's.";
        tailnet = nxd.optional types.str "The tailnet's id. The default is that of the credentials.";
        token = nxd.optional nxd.types.secret "An API access token. Set this or `oauth`.";
        oauth = nxd.optional (nxd.record {
          clientId = nxd.required types.str "The client's id.";
          clientSecret = nxd.required nxd.types.secret "The client's secret.";
        }) "An OAuth client.";
      };
    })
    (nxd.kind "tailscale-policy" {
      parent = "tailscale";
      description = "A tailnet's access policy.";
      options = {
        policy = nxd.required (types.either types.str (types.attrsOf types.anything)) "The policy, as HuJSON text or as data.";
      };
    })
    (nxd.kind "tailscale-auth-key" {
      parent = "tailscale";
      description = "A key that lets machines join without a login. Its secret is the output `key`.";
      options = {
        reusable = nxd.optional types.bool "Let it be used more than once.";
        ephemeral = nxd.optional types.bool "Remove its devices when they go offline.";
        preauthorized = nxd.optional types.bool "Let its devices in without approval.";
        aclTags = nxd.optional strings "The tags that its devices get. They are required with an OAuth client.";
        expiry = nxd.optional nxd.types.duration "How long each key that is issued lasts. The default, and the most, is 2160h.";
        saveTo = nxd.required nxd.types.secretSink "Where the key is saved.";
      };
      toEntry = _: afterPolicy;
    })
    (nxd.kind "tailscale-device" {
      parent = "tailscale";
      description = "The settings of a device that has joined.";
      options = {
        id = nxd.optional types.str "Find the device by its node id.";
        hostname = nxd.optional types.str "Find the device by the name that it calls itself.";
        name = nxd.optional types.str "Otherwise, find it by this machine name. The default is the entry's.";
        authorized = nxd.optional types.bool "Whether it is approved.";
        aclTags = nxd.optional strings "All of its tags.";
        routes = nxd.optional strings "All of its approved routes. `0.0.0.0/0` or `::/0` approves it as an exit node.";
        keyExpiryDisabled = nxd.optional types.bool "Never make it log in again.";
      };
      toEntry = _: afterPolicy;
    })
    (nxd.kind "tailscale-dns" {
      parent = "tailscale";
      description = "A tailnet's DNS settings.";
      options = {
        nameservers = nxd.optional strings "The global nameservers.";
        searchPaths = nxd.optional strings "The search domains.";
        split = nxd.optional (types.attrsOf strings) "Nameservers by domain. An empty list removes a domain, and domains not named are left alone.";
        magicDNS = nxd.optional types.bool "Whether devices resolve by name.";
      };
    })
  ];
}
