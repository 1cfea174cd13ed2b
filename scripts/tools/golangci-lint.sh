wanted_by lint || return 0
version=2.12.2
if have micromamba; then
  conda_forge golangci-lint "golangci-lint=$version" golangci-lint
else
  step golangci-lint "$version" "source, which takes minutes" \
    env GOBIN="$tools/bin" go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
