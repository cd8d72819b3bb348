// Package access holds the rules of who may do what. Package starter applies them, under every front end.
package access

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/belay/belay"
)

// A Role says what a user may do. Each may do all that those before it may.
type Role string

// The roles.
const (
	Viewer Role = "viewer" // reads
	Member Role = "member" // starts runs in a sandbox, and steers their own
	Admin  Role = "admin"  // can reach the host
)

var roles = []Role{Viewer, Member, Admin}

// Includes reports whether a role may do all that another may.
func (r Role) Includes(other Role) bool { return slices.Index(roles, r) >= slices.Index(roles, other) }

// A User is someone whom an admin has added.
type User struct {
	// ID is random, so that a later user with the same name owns none of this one's runs.
	ID   string `json:"id"`
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Identity is their verified email address or their subject, at the OpenID provider.
	Identity string `json:"identity,omitempty"`
	// Secrets names the variables that a member's runs may have.
	Secrets []string `json:"secrets,omitempty"`
	// Budget, if not zero, is what their runs may cost in a month, in US dollars. Spent is this month's cost.
	Budget float64 `json:"budget,omitempty"`
	Spent  float64 `json:"spent"`
}

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,39}$`)

// Validate checks what an admin has given.
func (u User) Validate() error {
	switch {
	case !validName.MatchString(u.Name):
		return belay.Invalid("the name %.60q will not do: use up to 40 letters, digits, dots, dashes and underscores", u.Name)
	case !slices.Contains(roles, u.Role):
		return belay.Invalid("the role must be viewer, member or admin")
	case !(u.Budget >= 0 && u.Budget < 1e12):
		return belay.Invalid("the budget must be a number of dollars, or 0 for none")
	}
	return nil
}

// Month names the period of a budget that a time is in.
func Month(t time.Time) string { return t.UTC().Format("2006-01") }

// A Caller is who asks for something, and by what way.
type Caller struct {
	// User has no ID for whoever has the home itself, or its token.
	User
	// Via is a front end, such as cli, page, api or mcp.
	Via string `json:"via"`
}

// Operator returns the caller who has the home itself.
func Operator(name, via string) Caller { return Caller{User{Name: name, Role: Admin}, via} }

// ErrForbidden matches the error for what a caller's role does not allow. That matches [belay.ErrInvalid] too.
var ErrForbidden = errors.New("not allowed")

func forbid(format string, args ...any) error {
	return belay.Invalid("%w: %s", ErrForbidden, fmt.Sprintf(format, args...))
}

// Need returns an error unless the caller has a role. What completes "only an admin can".
func (c Caller) Need(role Role, what string) error {
	if c.Role.Includes(role) {
		return nil
	}
	return forbid("%s is a %s, and only %s can %s", c.Name, c.Role, map[Role]string{Member: "a member", Admin: "an admin"}[role], what)
}

// NeedOwn returns an error unless the caller may change a run or a batch that has an owner with some id.
func (c Caller) NeedOwn(ownerID string) error {
	if err := c.Need(Member, "change a run"); err != nil || c.Role == Admin || c.ID == ownerID {
		return err
	}
	return forbid("it is someone else's, so only they or an admin can change it; you can fork a run")
}
