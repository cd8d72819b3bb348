// Package users adds, changes and removes the users of a home, and makes their tokens.
package users

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/starter"
)

// tokenPrefix lets people and scanners tell what a token is for.
const tokenPrefix = "belay_"

// HashOf returns what is stored of a token. That is random, so it needs no salt and no slow hash.
func HashOf(token string) digest.Hash { return digest.Of([]byte(token)) }

// A Manager manages users for a caller, who must be an admin.
type Manager struct {
	users  store.Users
	caller access.Caller
}

// ManagerFor returns that of a client's caller.
func ManagerFor(c *starter.Client) Manager { return Manager{c.Store().Users, c.Caller()} }

// Settings are what an admin says of a user. One that is nil stays as it is.
type Settings struct {
	Name     string
	Role     *access.Role
	Identity *string
	Secrets  *[]string
	Budget   *float64
}

// Users returns them all, by name.
func (m Manager) Users(ctx context.Context) ([]access.User, error) {
	if err := m.caller.Need(access.Admin, "manage users"); err != nil {
		return nil, err
	}
	accounts, err := m.users.All(ctx)
	all := []access.User{}
	for _, a := range accounts {
		all = append(all, a.User)
	}
	return all, err
}

// AddUser returns the new user's token, which nobody can read again.
func (m Manager) AddUser(ctx context.Context, s Settings) (token string, _ error) {
	user, err := m.changed(ctx, access.User{ID: text.NewID(), Name: strings.ToLower(s.Name)}, s)
	if err != nil {
		return "", err
	}
	token = tokenPrefix + rand.Text()
	return token, m.users.Add(ctx, store.Account{User: user, Token: HashOf(token)})
}

// ChangeUser holds from the user's next request on.
func (m Manager) ChangeUser(ctx context.Context, s Settings) (access.User, error) {
	user, err := m.find(ctx, s.Name)
	if err == nil {
		user, err = m.changed(ctx, user, s)
	}
	if err != nil {
		return user, err
	}
	return user, m.users.Update(ctx, user)
}

// ReplaceToken returns a new token for a user. The old one stops working, and their browsers are signed out.
func (m Manager) ReplaceToken(ctx context.Context, name string) (token string, _ error) {
	user, err := m.find(ctx, name)
	if err != nil {
		return "", err
	}
	token = tokenPrefix + rand.Text()
	return token, m.users.SetToken(ctx, user.ID, HashOf(token))
}

// RemoveUser keeps the user's runs. Those that are open stop before their next model call.
func (m Manager) RemoveUser(ctx context.Context, name string) error {
	user, err := m.find(ctx, name)
	if err != nil {
		return err
	}
	return m.users.Remove(ctx, user.ID)
}

func (m Manager) find(ctx context.Context, name string) (access.User, error) {
	all, err := m.Users(ctx)
	if i := slices.IndexFunc(all, func(u access.User) bool { return strings.EqualFold(u.Name, name) }); i >= 0 {
		return all[i], nil
	}
	return access.User{}, cmp.Or(err, belay.Invalid("there is no user %.60q; `belay user ls` lists them", name))
}

// changed returns a user with some settings, if they are valid and clash with no other user's.
func (m Manager) changed(ctx context.Context, u access.User, s Settings) (access.User, error) {
	u.Role = access.Role(strings.ToLower(string(*cmp.Or(s.Role, &u.Role))))
	u.Identity, u.Secrets, u.Budget = strings.TrimSpace(*cmp.Or(s.Identity, &u.Identity)), *cmp.Or(s.Secrets, &u.Secrets), *cmp.Or(s.Budget, &u.Budget)
	others, err := m.Users(ctx)
	for _, other := range others {
		switch {
		case other.ID == u.ID:
		case other.Name == u.Name:
			return u, belay.Invalid("there is a user %s already; `belay user set` changes them, and `belay user token` gives them a new token", u.Name)
		case u.Identity != "" && strings.EqualFold(other.Identity, u.Identity):
			return u, belay.Invalid("%s has that identity already", other.Name)
		}
	}
	return u, cmp.Or(err, u.Validate())
}
