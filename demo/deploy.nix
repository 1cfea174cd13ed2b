# One machine, this one, running both members of the service in greeter.nix.
{
  name = "demo";

  machines.here = {
    local = true;
    supervisor = "process";
    stateDir = "/demo/host";
  };

  instances.greeter = {
    module = ./greeter.nix;
    members.counter.machines = [ "here" ];
    members.web = {
      machines = [ "here" ];
      settings.greeting = "Hello from nxd";
    };
  };
}
