package store

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/database"
)

// A Query selects runs. Its zero value selects all.
type Query struct {
	// Statuses, Parent and Words are each left out if empty.
	Statuses []belay.Status
	Parent   string
	// Words is a part of the id or of the task's summary, in any case.
	Words string
	// Created and ID, if set, are those of the run to start after.
	Created time.Time
	ID      string
	Limit   int
}

var likeEscapes = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

// Runs returns runs, newest first.
func (s *Store) Runs(ctx context.Context, q Query) ([]run.Record, error) {
	var args []any
	bind := func(value any) string {
		args = append(args, value)
		return fmt.Sprint("$", len(args))
	}
	query := `SELECT record FROM runs WHERE true`
	if len(q.Statuses) > 0 {
		var marks []string
		for _, status := range q.Statuses {
			marks = append(marks, bind(status))
		}
		query += ` AND status IN (` + strings.Join(marks, ", ") + `)`
	}
	if q.Parent != "" {
		query += ` AND parent = ` + bind(q.Parent)
	}
	if q.Words != "" {
		query += ` AND words LIKE ` + bind("%"+likeEscapes.Replace(strings.ToLower(q.Words))+"%") + ` ESCAPE '\'`
	}
	if q.ID != "" {
		query += ` AND (created, id) < (` + bind(q.Created.UnixNano()) + `, ` + bind(q.ID) + `)`
	}
	query += ` ORDER BY created DESC, id DESC`
	if q.Limit > 0 {
		query += ` LIMIT ` + bind(q.Limit)
	}
	return database.Collect(ctx, s.db.Reader, scanRun, query, args...)
}

// OpenRuns returns the runs that have not ended.
func (s *Store) OpenRuns(ctx context.Context) ([]run.Record, error) {
	return database.Collect(ctx, s.db.Reader, scanRun, `SELECT record FROM runs WHERE ended = 0 ORDER BY created`)
}

// Busy selects the open runs that do not wait for a person.
func Busy() Query { return Query{Statuses: []belay.Status{belay.Pending, belay.Running}} }

// A StatusCount is how many runs have a status.
type StatusCount struct {
	Status belay.Status
	Runs   int
}

// CountByStatus counts the runs of each status that any has.
func (s *Store) CountByStatus(ctx context.Context) ([]StatusCount, error) {
	return database.Collect(ctx, s.db.Reader, func(rows *sql.Rows) (t StatusCount, err error) {
		err = rows.Scan(&t.Status, &t.Runs)
		return t, err
	}, `SELECT status, count(*) FROM runs GROUP BY status`)
}

// Following returns the runs that follow a pull request.
func (s *Store) Following(ctx context.Context) ([]run.Record, error) {
	return database.Collect(ctx, s.db.Reader, scanRun, `SELECT record FROM runs WHERE record LIKE '%"following":true%'`)
}
