package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ErrNoAccount says that a user or group does not exist on the host.
var ErrNoAccount = errors.New("does not exist on the host")

// User gives the ids of a user, named or numbered.
func User(name string) (*syscall.Credential, error) {
	u, err := user.Lookup(name)
	if err != nil {
		u, err = user.LookupId(name)
	}
	if err == nil {
		groups, _ := u.GroupIds() // without them it only has fewer rights
		return credential(u.Uid, u.Gid, groups)
	}
	if fields := getent("passwd", name); len(fields) > 3 {
		return credential(fields[2], fields[3], nil)
	}
	if c, err := credential(name, name, nil); err == nil {
		return c, nil
	}
	return nil, fmt.Errorf("user %q %w", name, ErrNoAccount)
}

// Group gives the id of a group, named or numbered.
func Group(name string) (uint32, error) {
	if id, err := number(name); err == nil {
		return id, nil
	}
	if g, err := user.LookupGroup(name); err == nil {
		return number(g.Gid)
	}
	if fields := getent("group", name); len(fields) > 2 {
		return number(fields[2])
	}
	return 0, fmt.Errorf("group %q %w", name, ErrNoAccount)
}

// UserOf gives the ids that a process runs with.
func UserOf(pid int) (*syscall.Credential, error) {
	raw, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return nil, err
	}
	status := map[string][]string{}
	for line := range strings.Lines(string(raw)) {
		name, values, _ := strings.Cut(line, ":")
		status[name] = strings.Fields(values)
	}
	if len(status["Uid"]) == 0 || len(status["Gid"]) == 0 {
		return nil, fmt.Errorf("process %d has no user", pid)
	}
	return credential(status["Uid"][0], status["Gid"][0], status["Groups"])
}

// Owner gives a file's user and group.
func Owner(info os.FileInfo) (uid, gid int) {
	st := info.Sys().(*syscall.Stat_t)
	return int(st.Uid), int(st.Gid)
}

// getent reaches the accounts that a static program cannot: LDAP, systemd's own.
func getent(database, name string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	out, _ := Run(ctx, "getent", "--", database, name)
	return strings.Split(strings.TrimSpace(out), ":")
}

func credential(uid, gid string, groups []string) (*syscall.Credential, error) {
	var ids []uint32
	for _, text := range append([]string{uid, gid}, groups...) {
		id, err := number(text)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, nil
}

func number(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err
}
