# A service that answers each request with a shell script's output. A real
# deployment takes its closures from nixpkgs; the demo builds them on this
# machine's static busybox so that it downloads nothing.
name: port: script:
let
  busybox = builtins.path { name = "busybox"; path = ./busybox; };
in
{
  closure = derivation {
    inherit name;
    system = builtins.currentSystem;
    PATH = "${busybox}/bin";
    builder = "${busybox}/bin/sh";
    page = ''
      #!${busybox}/bin/sh
      printf 'Content-Type: text/plain\n\n'
      ${script}
    '';
    args = [ "-euc" ''
      mkdir -p $out/bin $out/www/cgi-bin
      echo "$page" >$out/www/cgi-bin/index.cgi
      printf '#!%s\nPATH=%s exec httpd -f -h %s -p "$1"\n' $builder $PATH $out/www >$out/bin/$name
      chmod +x $out/bin/$name $out/www/cgi-bin/index.cgi
    '' ];
  };
  command = [ "bin/${name}" (toString port) ];
  health.tcp = "127.0.0.1:${toString port}";
}
