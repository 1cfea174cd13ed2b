package target

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	app = "/nix/store/00000000000000000000000000000000-app"
	lib = "/nix/store/11111111111111111111111111111111-lib"
	old = "/nix/store/22222222222222222222222222222222-old"
)

// fixture gives a host without Nix as version 1 of the records describes it:
// the deployment in /var/lib/nxd/theirs needs app, which refers to lib.
func fixture(t *testing.T) (root string) {
	root = t.TempDir()
	if err := os.CopyFS(root, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	return root
}

func TestRecordsOfVersion1AreRead(t *testing.T) {
	root := fixture(t)
	leftover := root + "/nix/store/" + stagingPrefix + filepath.Base(app)
	if err := os.Mkdir(leftover, 0o555); err != nil {
		t.Fatal(err)
	}
	s := OpenUnder(root, "/var/lib/nxd/ours", nil)
	if err := s.Keep(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	held, err := s.Held(t.Context(), []string{app, lib, old})
	if err != nil || len(held) != 2 || held[app] != "sha256-app" || held[lib] != "sha256-lib" {
		t.Errorf("holds %v (%v), want what the other deployment needs", held, err)
	}
	if exists(leftover) {
		t.Error("what a killed agent left is still there")
	}
}

func TestNothingIsDeletedWhileARecordCannotBeRead(t *testing.T) {
	for text, want := range map[string]string{`{"version":2}`: "has version 2", `{"vers`: "is damaged"} {
		root := fixture(t)
		if err := os.WriteFile(root+"/nix/var/nxd/roots/another", []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		err := OpenUnder(root, "/var/lib/nxd/ours", nil).Keep(t.Context(), nil)
		if err == nil || !strings.Contains(err.Error(), want) || !exists(root+old) {
			t.Errorf("got %v, want %q and every path kept", err, want)
		}
	}
}
