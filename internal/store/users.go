package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/store/database"
)

// Users holds who may use the server.
type Users struct{ db *database.DB }

// An Account is a user, with the hash of their token.
type Account struct {
	access.User
	Token digest.Hash
}

// All returns them by name.
func (u Users) All(ctx context.Context) ([]Account, error) { return u.where(ctx, `true ORDER BY name`) }

// ByID returns the zero account if there is none with that id.
func (u Users) ByID(ctx context.Context, id string) (Account, error) {
	return first(u.where(ctx, `id = $1`, id))
}

// ByToken is like [Users.ByID].
func (u Users) ByToken(ctx context.Context, token digest.Hash) (Account, error) {
	return first(u.where(ctx, `token = $1`, token))
}

func first(accounts []Account, err error) (Account, error) {
	return append(accounts, Account{})[0], err
}

func (u Users) where(ctx context.Context, condition string, args ...any) ([]Account, error) {
	return database.Collect(ctx, u.db.Reader, func(rows *sql.Rows) (a Account, _ error) {
		var record, month string
		var spent float64
		if err := rows.Scan(&record, &a.Token, &month, &spent); err != nil {
			return a, err
		}
		err := json.Unmarshal([]byte(record), &a.User)
		a.Spent = map[string]float64{month: spent}[access.Month(time.Now())]
		return a, err
	}, `SELECT record, token, month, spent FROM users WHERE `+condition, args...)
}

// Add fails if the name is taken.
func (u Users) Add(ctx context.Context, a Account) error {
	record, _ := json.Marshal(a.User) // it has been validated
	return u.db.Exec(ctx, `INSERT INTO users (id, name, token, month, spent, record) VALUES ($1, $2, $3, '', 0, $4)`, a.ID, a.Name, a.Token, string(record))
}

// Update changes a user's settings.
func (u Users) Update(ctx context.Context, user access.User) error {
	record, _ := json.Marshal(user) // as above
	return u.db.Exec(ctx, `UPDATE users SET record = $2 WHERE id = $1`, user.ID, string(record))
}

// SetToken replaces a user's token.
func (u Users) SetToken(ctx context.Context, id string, token digest.Hash) error {
	return u.db.Exec(ctx, `UPDATE users SET token = $2 WHERE id = $1`, id, token)
}

// Remove deletes a user. Their runs stay.
func (u Users) Remove(ctx context.Context, id string) error {
	return u.db.Exec(ctx, `DELETE FROM users WHERE id = $1`, id)
}

// UseTicket marks a link or a session as used until it expires, and reports whether this was its first use.
func (u Users) UseTicket(ctx context.Context, id string, expires time.Time) (isFirst bool, err error) {
	err = u.db.Transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM used_tickets WHERE expires < $1`, time.Now().Add(-time.Hour).Unix()); err != nil {
			return err
		}
		added, err := database.Collect(ctx, tx, database.ScanValue[string], `INSERT INTO used_tickets (id, expires) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id`, id, expires.Unix())
		isFirst = len(added) > 0
		return err
	})
	return isFirst && err == nil, err
}

// IsUsed reports whether [Users.UseTicket] has had an id.
func (u Users) IsUsed(ctx context.Context, id string) (bool, error) {
	n, err := database.Single[int](ctx, u.db.Reader, `SELECT count(*) FROM used_tickets WHERE id = $1`, id)
	return n > 0, err
}

// charge adds to what a user has spent. It outlasts the run, so that removing that frees no budget.
func charge(ctx context.Context, tx *sql.Tx, id string, at time.Time, cost float64) error {
	_, err := tx.ExecContext(ctx, `UPDATE users SET spent = $3 + CASE WHEN month < $2 THEN 0 ELSE spent END, month = CASE WHEN month < $2 THEN $2 ELSE month END WHERE id = $1`, id, access.Month(at), cost)
	return err
}
