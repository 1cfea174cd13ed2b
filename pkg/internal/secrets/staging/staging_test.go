package staging

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestFileIsPrivateAndRemoved(t *testing.T) {
	f, err := New([]byte("value\x00\n"))
	if err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(f.Path)
	if data, _ := os.ReadFile(f.Path); err != nil || info.Mode() != 0o600 || string(data) != "value\x00\n" {
		t.Errorf("staged %q as %v, %v", data, info, err)
	}
	if err := f.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Dir(f.Path)); !os.IsNotExist(err) {
		t.Errorf("left behind: %v", err)
	}
}

func TestFileIsRemovedAfterASignal(t *testing.T) {
	if os.Getenv("STAGE_AND_WAIT") != "" {
		f, err := New([]byte("value"))
		if err != nil {
			t.Fatal(err)
		}
		fmt.Println(f.Path)
		time.Sleep(time.Minute)
		_ = f.Close()
		return
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "STAGE_AND_WAIT=1", "XDG_RUNTIME_DIR="+t.TempDir())
		child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		stdout, _ := child.StdoutPipe()
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		path := strings.TrimSpace(line)
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
		// The whole group, as a terminal or a CI runner would.
		_ = syscall.Kill(-child.Process.Pid, signal)
		_ = child.Wait()
		for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
			if _, err := os.Stat(filepath.Dir(path)); os.IsNotExist(err) {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("%s outlived %v", path, signal)
			}
		}
	}
}
