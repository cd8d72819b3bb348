package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay"
)

// A user is who commands seem to be. On the host they are whoever runs Belay.
type user struct {
	name     string
	uid, gid int
	// home is set if an image gives the user one.
	home string
	// standIn says that the user takes the place of root, which programs such as initdb refuse to run as.
	standIn bool
}

func currentUser() user {
	if os.Getuid() == 0 {
		return user{name: "belay", uid: 1000, gid: 1000, standIn: true}
	}
	return user{name: cmp.Or(os.Getenv("USER"), "belay"), uid: os.Getuid(), gid: os.Getgid()}
}

// userOf returns the image's USER, which is NAME or NAME:GROUP with a number allowed for either.
// If there is none, it is root for setup, and otherwise the current user.
func userOf(spec belay.WorkspaceSpec) (user, error) {
	switch {
	case spec.User == "" && spec.WritableRoot:
		return user{name: "root"}, nil
	case spec.User == "":
		return currentUser(), nil
	}
	name, group, _ := strings.Cut(spec.User, ":")
	entry := findEntry(readEtc(spec.Root, "passwd"), name)
	if entry == nil {
		entry = []string{"belay", "", name, "0", "", ""}
		if name == "root" || name == "0" {
			entry[0], entry[2] = "root", "0"
		}
	}
	if known := findEntry(readEtc(spec.Root, "group"), group); known != nil {
		group = known[2]
	}
	entry = append(entry, "", "", "")
	uid, uidErr := strconv.ParseUint(entry[2], 10, 31)
	gid, gidErr := strconv.ParseUint(cmp.Or(group, entry[3]), 10, 31)
	if uidErr != nil || gidErr != nil {
		return user{}, belay.Invalid("the image's USER is %.100q, which its /etc/passwd or /etc/group does not have", spec.User)
	}
	return user{name: entry[0], uid: int(uid), gid: int(gid), home: filepath.Clean("/" + entry[5])}, nil
}

// findEntry returns the fields of the line in a table of users or groups that has a name or an id, or nil.
func findEntry(table, nameOrID string) []string {
	for line := range strings.Lines(table) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) > 2 && nameOrID != "" && slices.Contains([]string{fields[0], fields[2]}, nameOrID) {
			return fields
		}
	}
	return nil
}

// withEntry returns a table of users or groups that knows an id. Root's stand-in comes before whoever else has it.
func (u user) withEntry(table string, id int, entry string) string {
	if !u.standIn && findEntry(table, strconv.Itoa(id)) != nil {
		return table
	}
	return entry + table
}

func (u user) args() []string {
	return []string{"--uid", fmt.Sprint(u.uid), "--gid", fmt.Sprint(u.gid)}
}
