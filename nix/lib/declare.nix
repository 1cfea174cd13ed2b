# The `nxd` argument of every module: what option declarations share.
lib:
let
  inherit (lib) mkOption types;
  inherit (builtins) isInt isPath isString match;

  scalar = name: description: check: lib.mkOptionType { inherit name description check; descriptionClass = "noun"; merge = lib.mergeEqualOption; };
  matching = name: description: pattern: scalar name description (x: isString x && match pattern x != null);
  namePattern = "[A-Za-z0-9_.-]+";

  nxd = {
    # An option that is left out of the entry unless it is set.
    optional = type: description: mkOption { type = types.nullOr type; default = null; inherit description; };
    required = type: description: mkOption { inherit type description; };
    withDefault = type: default: description: mkOption { inherit type default description; };
    # A submodule of just these options.
    record = options: types.submodule { inherit options; };

    types = rec {
      name = matching "nxdName" "name of letters, digits, `_`, `.` and `-`" namePattern;
      id = matching "nxdId" "entry id" "${namePattern}:${namePattern}(@${namePattern})?";
      duration = matching "nxdDuration" "duration, such as \"30s\"" "([0-9]+(\\.[0-9]+)?(ms|s|m|h))+";
      # A file that stays where it is: its name becomes relative to the repository.
      file = scalar "nxdFile" "path or relative file name" (x: isPath x || isString x);
      storePath = scalar "nxdStorePath" "derivation or store path"
        (x: x ? outPath || isPath x || isString x && dirOf x == builtins.storeDir);
      text = scalar "nxdText" "string, integer, path or derivation" (x: isString x || isInt x || isPath x || x ? outPath);

      secret = secretWith { };
      secretWith = more: nxd.record (more // {
        file = nxd.optional file "The SOPS file that holds the secret.";
        key = nxd.optional types.str "The value's path in the file, with `/` between levels. Unset for a binary file.";
        from = nxd.optional id "Instead of a file, the entry that creates the secret.";
        output = nxd.optional types.str "The name of that entry's output.";
      });
      secretSink = nxd.record {
        file = nxd.required file "The SOPS file to save the secret in.";
        key = nxd.required types.str "Its path in the file, with `/` between levels.";
      };
      publicKey = types.either types.str types.path;
      checkedFile = nxd.record {
        url = nxd.optional types.str "Where the machine that applies the plan downloads it.";
        file = nxd.optional file "A file on the machine that applies the plan.";
        sha256 = nxd.optional types.str "The checksum of the URL's or the file's content, in hexadecimal.";
        storePath = nxd.optional storePath "A derivation whose output is the file.";
      };
      # How an endpoint is reached. Pass it through `nxd.pinned`.
      ssh =
        let
          hop = {
            host = nxd.required types.str "A name or an IP address.";
            port = nxd.optional types.port "The SSH port. The default is 22.";
            user = nxd.optional types.str "The user to log in as. The default is the one in your ssh config.";
            hostKey = nxd.required (types.either publicKey (types.listOf publicKey)) "The pinned Ed25519 host key, or the path of its `.pub` file.";
          };
        in
        nxd.record (hop // { jump = nxd.optional (types.listOf (nxd.record hop)) "Hosts to pass through, nearest first."; });
      value = scalar "nxdValue" "string or { from, output }"
        (x: isString x || builtins.isAttrs x && builtins.attrNames x == [ "from" "output" ] && id.check x.from && isString x.output);

      # Keeps each definition, with its file, for a later evaluation to check.
      definitions = description: lib.mkOptionType {
        name = "nxdDefinitions";
        inherit description;
        check = builtins.isAttrs;
        merge = _: lib.reverseList;
      };
    };

    ownership = {
      adopt = nxd.optional types.bool "Take over an unmarked resource that is in the way.";
      absent = nxd.optional types.bool "Remove it.";
      release = nxd.optional types.bool "Drop the mark and leave it in place.";
      protect = nxd.optional types.bool "Refuse removal until an earlier plan lifts this.";
      movedFrom = nxd.optional nxd.types.id "The id that it had before a rename.";
    };

    # What every HTTP endpoint has, as in schema/http.json.
    http = {
      url = nxd.required types.str "Where the server is, without the path of its API. Plain `http` is for loopback only.";
      ca = nxd.optional types.str "PEM certificates to trust in place of the system's roots.";
      caFile = nxd.optional nxd.types.file "A file of such certificates, read where nxd runs.";
      fingerprint = nxd.optional types.str "Accept exactly the certificate with this SHA-256 fingerprint.";
      timeout = nxd.optional nxd.types.duration "How long one request may take. The default is 30s.";
    };

    # Put the text of public keys in place of their paths.
    readKeys = key: if builtins.isList key then map nxd.readKeys key else if isPath key then builtins.readFile key else key;
    pinned = ssh: ssh // { hostKey = nxd.readKeys ssh.hostKey; } // lib.optionalAttrs (ssh ? jump) { jump = map nxd.pinned ssh.jump; };

    # How many backups to keep, as both Proxmox products count them.
    retention = nxd.record (
      { last = nxd.optional types.int "How many of the latest backups."; }
      // lib.genAttrs [ "hourly" "daily" "weekly" "monthly" "yearly" ] (period: nxd.optional types.int "How many ${period} backups.")
    );

    # A `toEntry` that depends on the resources of the same endpoint which the fields
    # refer to. `named` gives, from the fields, their remote names by kind.
    afterNamed = resources: named: _: fields:
      let
        meant = names: id: r: builtins.elem (if r.name == null then id else r.name) names
          && (r.provider == null || r.provider == fields.provider or r.provider) && (r.absent != true || fields.absent or false);
        ids = lib.concatLists (lib.mapAttrsToList
          (kind: names: map (id: "${kind}:${id}") (builtins.attrNames (lib.filterAttrs (meant names) resources.${kind})))
          (named fields));
      in
      fields // lib.optionalAttrs (ids != [ ]) { dependsOn = fields.dependsOn or [ ] ++ ids; };

    # Drops unset options, at every depth.
    prune = x:
      if builtins.isList x then map nxd.prune x
      else if builtins.isAttrs x && !x ? outPath then builtins.mapAttrs (_: nxd.prune) (lib.filterAttrs (_: v: v != null) x)
      else x;

    kind = import ./kind.nix lib nxd;
  };
in
nxd
