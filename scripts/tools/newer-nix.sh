# The Nix of later Debian releases, as nix-RELEASE/bin/nix, beside the system's own.
wanted_by servers || return 0

# The programs run on their own release's libraries, so all of those come along.
unpack_nix() {
  local release=$1 prefix=$tools/nix-$1 mirror archive name
  local work=$prefix/apt tree=$prefix/tree
  local apt=(apt-get -qq -c "$work/config")
  mirror=$(debian_mirror)
  [[ $mirror ]] || { apt-get -qq update && mirror=$(debian_mirror); }
  rm -rf "$prefix"
  mkdir -p "$work"/{state/lists,cache/archives}/partial "$prefix/bin"
  touch "$work/state/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] $mirror $release main" >"$work/list"
  printf '%s\n' "Dir::State \"$work/state\";" "Dir::State::status \"$work/state/status\";" "Dir::Cache \"$work/cache\";" \
    "Dir::Etc::SourceList \"$work/list\";" 'Dir::Etc::SourceParts "-";' "APT::Sandbox::User \"$(id -un)\";" \
    '#clear APT::Update::Post-Invoke;' '#clear APT::Update::Post-Invoke-Success;' >"$work/config"
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends nix-bin
  for archive in "$work"/cache/archives/*.deb; do dpkg-deb --extract "$archive" "$tree"; done
  rm -rf "$work"

  local libraries=("$tree"/usr/lib/*-linux-gnu)
  local loader=("${libraries[0]}"/ld-linux*)
  cat >"$prefix/bin/nix" <<WRAPPER
#!/bin/sh
NIX_BIN_DIR='$prefix/bin' exec '${loader[0]}' --argv0 "\${0##*/}" \\
  --library-path '${libraries[0]}:$tree/usr/lib' '$tree/usr/bin/nix' "\$@"
WRAPPER
  chmod +x "$prefix/bin/nix"
  for name in "$tree"/usr/bin/nix-*; do ln -s nix "$prefix/bin/${name##*/}"; done
  "$prefix/bin/nix" --version
}

debian_mirror() { apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p; }

for release in trixie forky; do
  step "nix-$release" nix-bin "Debian $release" unpack_nix "$release"
done
