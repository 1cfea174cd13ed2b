# What the machines share. Replace the disk and boot settings with each machine's
# hardware-configuration.nix, and add your key, before the first deploy.
{
  nixpkgs.hostPlatform = "x86_64-linux";
  boot.loader.grub.device = "/dev/vda";
  fileSystems."/" = { device = "/dev/vda1"; fsType = "ext4"; };

  services.openssh.enable = true;
  users.users.root.openssh.authorizedKeys.keys = [ ];

  system.stateVersion = "26.05";
}
