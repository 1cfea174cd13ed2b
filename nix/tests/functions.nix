# The bundled functions whose edges are easy to get wrong.
{ lib, same, fails, pkgs, ... }:
with lib;
{
  split = same (splitString "." ".a..b") [ "" "a" "" "b" ];
  splitKeepsContext = same (builtins.hasContext (head (splitString " " "${pkgs.haproxy} -f"))) true;
  affixes = same [ (hasPrefix "" "a") (hasSuffix "abc" "c") (hasInfix "." "ab") (hasInfix "b" "abc") (removeSuffix ".x" "a.x") (removePrefix "z" "a") ] [ true false false true "a" "a" ];
  trim = same (map trim [ " a b\n" "\n" "" ]) [ "a b" "" "" ];
  case = same (toUpper "a-b" + toLower "C1") "A-Bc1";
  shell = same (escapeShellArgs [ "plain" "it's" "" 3 ]) "plain 'it'\\''s' '' 3";
  numbers = same [ (toInt " -12 ") (fixedWidthNumber 3 7) (mod 7 3) (range 3 2) ] [ (-12) "007" 1 [ ] ];
  notANumber = fails (toInt "1x");
  lists = same [ (take 5 [ 1 ]) (drop 5 [ 1 ]) (init [ 1 2 ]) (unique [ 2 1 2 ]) (flatten [ 1 [ [ 2 ] ] ]) (imap1 (i: x: i * x) [ 5 5 ]) ] [ [ 1 ] [ ] [ 1 ] [ 2 1 ] [ 1 2 ] [ 5 10 ] ];
  fold = same (foldr (x: rest: x + rest) "." [ "a" "b" ]) "ab.";
  update = same (recursiveUpdate { a = { b = 1; c = 2; }; d.e = 1; } { a.b = 3; d = 4; }) { a = { b = 3; c = 2; }; d = 4; };
  lastWins = same (concatMapAttrs (_: x: { n = x; }) { a = 1; b = 2; }) { n = 2; };
  paths = same [ (attrByPath [ "a" "b" ] 0 { a = 1; }) (setAttrByPath [ "a" "b" ] 1) (mapAttrsRecursive (path: _: path) { a.b = 1; }) ] [ 0 { a.b = 1; } { a.b = [ "a" "b" ]; } ];
  optionNames = same (showOption [ "a" "b.c" "<name>" "1x" ]) ''a."b.c".<name>."1x"'';
  program = same (getExe' pkgs.haproxy "h") "${pkgs.haproxy}/bin/h";
}
