rec {
  inherit (builtins)
    all any concatLists concatMap elem elemAt filter foldl' genList groupBy head isList length map
    partition sort tail;

  singleton = x: [ x ];
  toList = x: if isList x then x else [ x ];
  optional = condition: x: if condition then [ x ] else [ ];
  optionals = condition: xs: if condition then xs else [ ];
  forEach = xs: f: map f xs;
  range = from: to: if from > to then [ ] else genList (i: from + i) (to - from + 1);
  imap0 = f: xs: genList (i: f i (elemAt xs i)) (length xs);
  imap1 = f: imap0 (i: f (i + 1));
  reverseList = xs: let n = length xs; in genList (i: elemAt xs (n - 1 - i)) n;
  foldl = foldl';
  foldr = f: start: xs: foldl' (acc: x: f x acc) start (reverseList xs);
  flatten = x: if isList x then concatMap flatten x else [ x ];
  unique = foldl' (seen: x: if elem x seen then seen else seen ++ [ x ]) [ ];
  remove = x: filter (y: y != x);
  subtractLists = unwanted: filter (x: !elem x unwanted);
  intersectLists = wanted: filter (x: elem x wanted);
  count = f: xs: length (filter f xs);
  findFirst = f: default: xs: let found = filter f xs; in if found == [ ] then default else head found;
  sortOn = key: sort (a: b: key a < key b);
  last = xs: elemAt xs (length xs - 1);
  init = xs: take (length xs - 1) xs;
  take = n: xs: genList (elemAt xs) (if n < length xs then n else length xs);
  drop = n: xs: genList (i: elemAt xs (i + n)) (if n < length xs then length xs - n else 0);
}
