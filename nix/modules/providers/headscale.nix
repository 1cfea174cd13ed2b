# See docs/providers/headscale.md.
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
    after (lib.optionals (fields ? aclTags) (map (name: "headscale-policy:${name}") (lib.attrNames (lib.filterAttrs (_: stays) config.resources.headscale-policy)))) fields;

  afterUser = fields:
    let owns = name: user: (if user.name == null then name else user.name) == fields.user or null;
    in after (map (name: "headscale-user:${name}") (lib.attrNames (lib.filterAttrs owns config.resources.headscale-user))) fields;
in
{
  imports = [
    (nxd.kind "headscale" {
      description = "A Headscale server.";
      options = nxd.http // {
        token = nxd.required nxd.types.secret "An API key, from `headscale apikeys create`.";
      };
    })
    (nxd.kind "headscale-user" {
      parent = "headscale";
      description = "A user of a Headscale server.";
      options = {
        name = nxd.optional types.str "The user's name. The default is the entry's.";
        displayName = nxd.optional types.str "The name shown. It is set only at creation.";
        email = nxd.optional types.str "The address. It is set only at creation.";
      };
    })
    (nxd.kind "headscale-preauth-key" {
      parent = "headscale";
      description = "A key that lets machines join without a login. Its secret is the output `key`.";
      options = {
        user = nxd.optional nxd.types.value "The name of the user who owns the nodes. A key needs this or `aclTags`.";
        reusable = nxd.optional types.bool "Let it be used more than once.";
        ephemeral = nxd.optional types.bool "Remove its nodes when they go offline.";
        aclTags = nxd.optional strings "The tags that its nodes get.";
        expiry = nxd.optional nxd.types.duration "How long each key that is issued lasts. The default is 24h.";
        saveTo = nxd.required nxd.types.secretSink "Where the key is saved.";
      };
      toEntry = _: afterUser;
    })
    (nxd.kind "headscale-node" {
      parent = "headscale";
      description = "The settings of a node that has joined.";
      options = {
        id = nxd.optional types.str "Find the node by its number.";
        hostname = nxd.optional types.str "Find the node by the name that it calls itself.";
        name = nxd.optional types.str "The node's name in the tailnet. Without `id` or `hostname` it finds the node, and defaults to the entry's.";
        aclTags = nxd.optional strings "All of its tags. A tagged node has no user, and can never be untagged.";
        routes = nxd.optional strings "All of its approved routes. `0.0.0.0/0` or `::/0` approves it as an exit node.";
        expiry = nxd.optional types.str "When it must log in again: a time in UTC, or `never`.";
      };
      toEntry = _: afterPolicy;
    })
    (nxd.kind "headscale-policy" {
      parent = "headscale";
      description = "A Headscale server's access policy.";
      options = {
        policy = nxd.required (types.either types.str (types.attrsOf types.anything)) "The policy, as HuJSON text or as data.";
      };
    })
  ];
}
