# Making problems, with the nearest name where one was mistyped.
let
  lib = import ../lib/bundled;
  inherit (builtins) elemAt length;

  # Levenshtein's distance, one row at a time.
  distance = a: b:
    let
      columns = lib.stringToCharacters (lib.toLower b);
      nextRow = above: letter:
        let
          row = lib.genList (j:
            if j == 0 then lib.head above + 1
            else lib.min (lib.min (elemAt above j) (elemAt row (j - 1)) + 1)
              (elemAt above (j - 1) + (if elemAt columns (j - 1) == letter then 0 else 1))) (length above);
        in
        lib.deepSeq row row;
    in
    lib.last (lib.foldl' nextRow (lib.range 0 (length columns)) (lib.stringToCharacters (lib.toLower a)));

  nearest = name: candidates:
    let
      size = lib.stringLength name;
      bound = if size < 3 then 1 else if size < 9 then 2 else 3;
      similarSize = c: lib.stringLength c - size <= bound && size - lib.stringLength c <= bound;
      scored = map (c: { name = c; score = distance name c; }) (lib.filter similarSize candidates);
    in
    (lib.findFirst (c: c.score <= bound) { name = null; } (lib.sortOn (c: c.score) scored)).name;
in
rec {
  problem = path: message: remedy: { path = lib.showOption path; inherit message remedy; };

  # "a, b, c", cut short when there are many.
  some = names:
    lib.concatStringsSep ", " (lib.take 8 names) + lib.optionalString (length names > 8) " and ${toString (length names - 8)} more";

  # The remedy for a name that is not one of the candidates.
  choose = name: candidates: otherwise:
    let found = nearest name candidates;
    in if found != null then "Did you mean ${found}?"
    else if candidates == [ ] then otherwise
    else "${otherwise} There is: ${some candidates}.";

  unknown = path: what: name: candidates: otherwise:
    lib.optional (!lib.elem name candidates) (problem path "there is no ${what} ${name}" (choose name candidates otherwise));
}
