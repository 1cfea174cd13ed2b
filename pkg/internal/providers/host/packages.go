package host

import (
	"fmt"
	"slices"
	"strings"

	"nxd/pkg/document"
	"nxd/pkg/internal/store/storepath"
)

// outputs are the suffixes that name a package's outputs and not its version.
var outputs = []string{"-bin", "-dev", "-doc", "-info", "-lib", "-man", "-out"}

// packageChanges lists the packages that are added, removed or of another version, and counts those that are only rebuilt.
func packageChanges(old, now []string) []document.Change {
	before, after := byPackage(old), byPackage(now)
	var d diff
	rebuilt := 0
	for _, name := range unionOfKeys(before, after) {
		was, is := versions(before[name]), versions(after[name])
		d.field("package "+name, was, is)
		if was == is && !slices.Equal(before[name], after[name]) {
			rebuilt++
		}
	}
	if rebuilt > 0 {
		d.field("packages rebuilt", "", fmt.Sprint(rebuilt))
	}
	return d
}

func byPackage(paths []string) map[string][]string {
	packages := map[string][]string{}
	for _, path := range slices.Sorted(slices.Values(paths)) {
		name, _ := splitPackage(path)
		packages[name] = append(packages[name], path)
	}
	return packages
}

// splitPackage starts the version at the first dash that a digit follows.
func splitPackage(path string) (name, version string) {
	name = storepath.Name(path)
	for i := 1; i+1 < len(name); i++ {
		if name[i] == '-' && name[i+1] >= '0' && name[i+1] <= '9' {
			version = name[i+1:]
			for _, output := range outputs {
				version = strings.TrimSuffix(version, output)
			}
			return name[:i], version
		}
	}
	return name, "(no version)"
}

func versions(paths []string) string {
	list := make([]string, len(paths))
	for i, path := range paths {
		_, list[i] = splitPackage(path)
	}
	slices.Sort(list)
	return strings.Join(slices.Compact(list), ", ")
}
