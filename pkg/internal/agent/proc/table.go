package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// stat gives a process's state letter and parent. The letter is 0 once it is gone.
func stat(pid int) (state byte, parent int) {
	raw, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The name before the last parenthesis may hold anything.
	fields := bytes.Fields(raw[bytes.LastIndexByte(raw, ')')+1:])
	if err != nil || len(fields) < 2 {
		return 0, 0
	}
	parent, _ = strconv.Atoi(string(fields[1]))
	return fields[0][0], parent
}

func all() []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Busy reports whether a process is running or waiting for a CPU or a disk.
func Busy(pid int) bool {
	state, _ := stat(pid)
	return state == 'R' || state == 'D'
}

// Alive reports whether a process exists and has not ended.
func Alive(pid int) bool {
	state, _ := stat(pid)
	return state != 0 && state != 'Z'
}

// Descendants lists the processes below root, parents first.
func Descendants(root int) []int {
	children := map[int][]int{}
	for _, pid := range all() {
		if state, parent := stat(pid); state != 0 {
			children[parent] = append(children[parent], pid)
		}
	}
	found := []int{root}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
	return found[1:]
}

// WithEnv lists the processes that were started with this NAME=value.
func WithEnv(assignment string) []int {
	var found []int
	for _, pid := range all() {
		env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if bytes.Contains(append([]byte{0}, env...), []byte("\x00"+assignment+"\x00")) {
			found = append(found, pid)
		}
	}
	return found
}

// BootID names the host's present boot.
func BootID() (string, error) {
	raw, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(raw)), err
}
