# A plan without what depends on built bytes or on the git revision. It takes its own output too.
{
  risk,
  warnings: (.warnings // []),
  actions: [.actions[] | del(.params, .bytes, .replaces)],
  entries: (.entries // .deployment.entries)
}
