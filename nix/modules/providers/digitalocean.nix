{ config, lib, nxd, ... }:
let
  inherit (lib) types;
  inherit (nxd) optional required;
  inherit (nxd.types) value;

  kind = name: declaration: nxd.kind "digitalocean-${name}" ({ parent = "digitalocean"; } // declaration);
  # Applies each function to the field of its name, if that is set.
  convert = functions: fields: builtins.mapAttrs (name: functions.${name} or (x: x)) fields;
  # An entry's id stands for its output.
  outputOf = of: output: x: if builtins.isString x && lib.hasPrefix "digitalocean-${of}:" x then { from = x; inherit output; } else x;
  dropletId = outputOf "droplet" "id";

  # A record waits for its domain, if that is declared.
  domainName = x:
    let
      domains = config.resources.digitalocean-domain;
      declared = builtins.filter (key: x == (if domains.${key}.name == null then key else domains.${key}.name)) (builtins.attrNames domains);
    in
    outputOf "domain" "name" (if declared == [ ] then x else "digitalocean-domain:${builtins.head declared}");

  name = optional types.str "Its name at DigitalOcean. The default is this resource's.";
  region = required types.str "The data centre, such as `ams3`.";
  cloudTags = optional (types.listOf types.str) "Its tags at DigitalOcean.";

  rules = optional (types.listOf (nxd.record {
    protocol = required (types.enum [ "tcp" "udp" "icmp" ]) "The protocol.";
    ports = optional (types.either types.port types.str) "A port, a range such as `\"8000-9000\"`, or `\"all\"`. Required, except for `icmp`.";
    addresses = optional (types.listOf types.str) "IP addresses and ranges.";
    tags = optional (types.listOf types.str) "Droplets, by tag.";
    droplets = optional (types.listOf value) "Droplets, by entry id or number.";
    loadBalancers = optional (types.listOf types.str) "Load balancers, by id.";
    clusters = optional (types.listOf types.str) "Kubernetes clusters, by id.";
  }));
  convertRules = map (convert { ports = toString; droplets = map dropletId; });
in
{
  imports = [
    (nxd.kind "digitalocean" {
      description = "DigitalOcean teams.";
      options = nxd.http // {
        url = optional types.str "Where the API is. The default is `https://api.digitalocean.com`.";
        token = required nxd.types.secret "A personal access token.";
      };
    })

    (kind "ssh-key" {
      description = "SSH public keys that new droplets can be given.";
      options = {
        inherit name;
        publicKey = required (types.either types.str types.path) "The key, or the path of its `.pub` file.";
      };
      toEntry = _: convert { publicKey = key: if builtins.isPath key then builtins.readFile key else key; };
    })

    (kind "droplet" {
      description = "Droplets.";
      options = {
        inherit name region cloudTags;
        size = required types.str "The plan's slug, such as `s-1vcpu-1gb`.";
        growDisk = optional types.bool "Whether a resize also grows the disk, which cannot be undone. The default is false.";
        image = required (types.either types.str types.int) "An image's slug or id.";
        sshKeys = optional (types.listOf value) "Root's keys, by entry id, number or fingerprint.";
        userData = optional types.str "User data for cloud-init. It is no secret.";
        monitoring = optional types.bool "Whether to install DigitalOcean's metrics agent.";
        vpc = optional types.str "The VPC's id. The default is the region's own.";
        backups = optional types.bool "Whether DigitalOcean makes backups.";
        ipv6 = optional types.bool "Whether it has a public IPv6 address.";
        running = optional types.bool "Whether it is on.";
        hostKey = optional nxd.types.secret "The SSH host key to install at first contact.";
        firstContact = optional (types.enum [ "ipv4" "ipv6" "privateIpv4" ]) "The address at which the host key is installed. The default is `ipv4`.";
      };
      toEntry = _: convert { image = toString; sshKeys = map (outputOf "ssh-key" "id"); };
    })

    (kind "volume" {
      description = "Block storage volumes.";
      options = {
        inherit name region cloudTags;
        sizeGiB = required types.int "Its size. It can only grow.";
        fileSystem = optional (types.enum [ "ext4" "xfs" ]) "What to format it with.";
        label = optional types.str "The file system's label.";
        snapshot = optional types.str "The id of a snapshot to make it from.";
        droplet = optional value "The droplet to attach it to, by entry id or number. The empty string detaches it.";
      };
      toEntry = _: convert { droplet = dropletId; };
    })

    (kind "firewall" {
      description = "Cloud firewalls.";
      options = {
        inherit name;
        inbound = rules "What may reach the droplets.";
        outbound = rules "What the droplets may reach.";
        droplets = optional (types.listOf value) "The droplets that it guards, by entry id or number.";
        dropletTags = optional (types.listOf types.str) "It also guards the droplets with any of these tags, of which there may be three.";
      };
      toEntry = _: convert { inbound = convertRules; outbound = convertRules; droplets = map dropletId; };
    })

    (kind "reserved-ip" {
      description = "Reserved IPv4 addresses.";
      options = {
        inherit region;
        droplet = optional value "The droplet to assign it to, by entry id or number. The empty string unassigns it.";
        address = optional types.str "An address that the team has already, to adopt.";
      };
      toEntry = _: convert { droplet = dropletId; };
    })

    (kind "domain" {
      description = "DNS zones.";
      options.name = optional nxd.types.name "The domain. The default is this resource's name.";
    })

    (kind "record" {
      description = "DNS record sets: all records of one name and type.";
      options = {
        domain = required value "The zone, by name or entry id.";
        name = optional types.str "The part before the domain, or `@` for the domain itself. The default is this resource's name.";
        type = required (types.enum [ "A" "AAAA" "CAA" "CNAME" "MX" "NS" "SRV" "TXT" ]) "The records' type.";
        values = required (types.listOf value) "Each record's data, as a zone file has it. TXT is not quoted.";
        ttl = optional types.int "How long answers may be cached, in seconds.";
      };
      toEntry = _: convert { domain = domainName; };
    })
  ];
}
