package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/store/database"
)

// Placements is the list of the machines that may exist.
type Placements struct{ db *database.DB }

// A Placement gives a run a machine. That has no ID until it has been made.
type Placement struct {
	belay.Machine
	// Run is empty for a machine that only serves one command.
	Run, Queue, Environment, Host string
	// Needs is a digest of what the machine was made for.
	Needs string
	// MadeBy is the host name of the cluster's worker that has made it.
	MadeBy string
	// Released says why the machine is to be destroyed, and is empty while it may be used.
	Released      string
	Created, Used time.Time
}

// ErrNoRoom means that every host is at its capacity.
var ErrNoRoom = errors.New("every host is at its capacity")

// All returns them, oldest first.
func (p Placements) All(ctx context.Context) ([]Placement, error) {
	return loadPlacements(ctx, p.db.Reader)
}

func loadPlacements(ctx context.Context, q database.Querier) ([]Placement, error) {
	return database.Collect(ctx, q, func(rows *sql.Rows) (p Placement, err error) {
		var created, used int64
		err = rows.Scan(&p.Key, &p.Run, &p.Queue, &p.Environment, &p.Needs, &p.MadeBy, &p.Host, &p.ID, &p.Released, &created, &used)
		p.Created, p.Used = time.Unix(0, created), time.Unix(0, used)
		return p, err
	}, `SELECT key, run, queue, environment, needs, made_by, host, machine, released, created, used FROM placements ORDER BY created`)
}

// Reserve returns the placement that a run has. If it has none, it records the one that is wanted on the host that has the most room.
func (p Placements) Reserve(ctx context.Context, wanted Placement, hosts []belay.Host) (reserved Placement, _ error) {
	err := p.db.Transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if err := p.db.LockFamily(ctx, tx, "all placements"); err != nil { // which is no run's id
			return err
		}
		all, err := loadPlacements(ctx, tx)
		if err != nil {
			return err
		}
		all = slices.DeleteFunc(all, func(other Placement) bool { return other.Released != "" })
		now := time.Now()
		if i := slices.IndexFunc(all, func(other Placement) bool { return other.Run == wanted.Run && other.Run != "" }); i >= 0 {
			reserved = all[i]
			_, err := tx.ExecContext(ctx, `UPDATE placements SET used = $2 WHERE key = $1`, reserved.Key, now.UnixNano())
			return err
		}
		reserved = wanted
		reserved.Created, reserved.Used = now, now
		if reserved.Host, err = chooseHost(ctx, tx, wanted.Environment, hosts, all); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `
			INSERT INTO placements (key, run, queue, environment, needs, made_by, host, machine, released, created, used) VALUES ($1, $2, $3, $4, $5, $6, $7, '', '', $8, $8)`,
			reserved.Key, reserved.Run, reserved.Queue, reserved.Environment, reserved.Needs, reserved.MadeBy, reserved.Host, now.UnixNano())
		return err
	})
	return reserved, err
}

// chooseHost does not count a run that waits, or a parent could keep its own children out.
func chooseHost(ctx context.Context, tx *sql.Tx, environment string, hosts []belay.Host, active []Placement) (string, error) {
	load := map[string]int{}
	for _, other := range active {
		rec, err := loadRun(ctx, tx, other.Run)
		if err != nil && !errors.Is(err, belay.ErrNotFound) {
			return "", err
		}
		if other.Environment == environment && err == nil && rec.Joining == nil && (rec.Status == belay.Running || rec.Status == belay.Pending) {
			load[other.Host]++
		}
	}
	free := slices.DeleteFunc(slices.Clone(hosts), func(h belay.Host) bool { return h.Capacity > 0 && load[h.Name] >= h.Capacity })
	if len(free) == 0 {
		return "", ErrNoRoom
	}
	// With one more run, which would have the least of its capacity in use?
	share := func(h belay.Host) float64 { return float64(load[h.Name]+1) / float64(max(h.Capacity, 1)) }
	return slices.MinFunc(free, func(a, b belay.Host) int {
		return cmp.Or(cmp.Compare(min(load[a.Name], 1), min(load[b.Name], 1)), cmp.Compare(share(a), share(b)))
	}).Name, nil
}

// SetMachine records the id of the machine that has been made for a placement, and reports whether that may still be used.
func (p Placements) SetMachine(ctx context.Context, m belay.Machine) (bool, error) {
	return p.update(ctx, `UPDATE placements SET machine = $2 WHERE key = $1 AND released = '' RETURNING key`, m.Key, m.ID)
}

// MarkUsed keeps a placement from being released for lack of use.
func (p Placements) MarkUsed(ctx context.Context, key string) error {
	return p.db.Exec(ctx, `UPDATE placements SET used = $2 WHERE key = $1`, key, time.Now().UnixNano())
}

// Release ends the use of a placement, unless that was last used after a time. It reports whether it has.
func (p Placements) Release(ctx context.Context, key, reason string, unusedSince time.Time) (bool, error) {
	return p.update(ctx, `UPDATE placements SET released = $2, used = $4 WHERE key = $1 AND used <= $3 RETURNING key`, key, reason, unusedSince.UnixNano(), time.Now().UnixNano())
}

// Delete forgets a placement whose machine has been destroyed.
func (p Placements) Delete(ctx context.Context, key string) error {
	return p.db.Exec(ctx, `DELETE FROM placements WHERE key = $1`, key)
}

func (p Placements) update(ctx context.Context, statement string, args ...any) (changed bool, _ error) {
	err := p.db.Transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		keys, err := database.Collect(ctx, tx, database.ScanValue[string], statement, args...)
		changed = len(keys) > 0
		return err
	})
	return changed, err
}
