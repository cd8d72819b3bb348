package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/database"
)

// A Query selects runs. Each field is left out if it is zero.
type Query struct {
	Statuses []belay.Status
	Sections []run.Section
	Parent   string
	Owner    string
	// Words holds the starts of words that a run must all have.
	Words  string
	Labels map[string]string
	// Since selects the runs that are open, or have ended since then.
	Since time.Time
	// NoChildren leaves out those that work for another.
	NoChildren bool

	// Created and ID are those of the run to start after.
	Created time.Time
	ID      string
	Limit   int
}

// maxSearched is how many words of a search count.
const maxSearched = 32

// A statement is SQL in the making, with its arguments.
type statement struct {
	sql  string
	args []any
}

func (s *statement) bind(value any) string {
	s.args = append(s.args, value)
	return fmt.Sprint("$", len(s.args))
}

func whereIn[T any](s *statement, column string, values []T) {
	var marks []string
	for _, value := range values {
		marks = append(marks, s.bind(value))
	}
	if marks != nil {
		s.sql += ` AND ` + column + ` IN (` + strings.Join(marks, ", ") + `)`
	}
}

// selecting returns a query for some columns of the runs that q selects, whatever its page.
func (s *Store) selecting(columns string, q Query) *statement {
	st := &statement{sql: `SELECT ` + columns + ` FROM runs WHERE true`}
	whereIn(st, "status", q.Statuses)
	// With all of them, SQLite would only be led to the wrong index.
	if slices.ContainsFunc(run.Sections(), func(section run.Section) bool { return !slices.Contains(q.Sections, section) }) {
		whereIn(st, "section", q.Sections)
	}
	if q.Parent != "" {
		st.sql += ` AND parent = ` + st.bind(q.Parent)
	}
	if q.Owner != "" {
		st.sql += ` AND owner = ` + st.bind(q.Owner)
	}
	if words := wordsOf(q.Words); words != nil {
		st.sql += ` AND id IN (` + s.db.Search(words[:min(len(words), maxSearched)], st.bind) + `)`
	} else if strings.TrimSpace(q.Words) != "" {
		st.sql += ` AND false`
	}
	for key, value := range q.Labels {
		st.sql += ` AND id IN (SELECT run FROM labels WHERE key = ` + st.bind(key) + ` AND value = ` + st.bind(value) + `)`
	}
	if !q.Since.IsZero() {
		st.sql += ` AND (finished = 0 OR finished >= ` + st.bind(q.Since.UnixNano()) + `)`
	}
	if q.NoChildren {
		st.sql += ` AND employer IS NULL`
	}
	return st
}

// Runs returns runs, newest first.
func (s *Store) Runs(ctx context.Context, q Query) ([]run.Record, error) {
	st := s.selecting("record", q)
	if q.ID != "" {
		st.sql += ` AND (created, id) < (` + st.bind(q.Created.UnixNano()) + `, ` + st.bind(q.ID) + `)`
	}
	st.sql += ` ORDER BY created DESC, id DESC`
	if q.Limit > 0 {
		st.sql += ` LIMIT ` + st.bind(q.Limit)
	}
	return database.Collect(ctx, s.db.Reader, scanRun, st.sql, st.args...)
}

// A Total counts the runs of a section. Cost leaves out those that are open.
type Total struct {
	Section run.Section
	Runs    int
	Cost    float64
}

// Totals sums up all that a query selects, without reading any record.
func (s *Store) Totals(ctx context.Context, q Query) ([]Total, error) {
	st := s.selecting("section, count(*), sum(cost)", q)
	return database.Collect(ctx, s.db.Reader, func(rows *sql.Rows) (t Total, err error) {
		err = rows.Scan(&t.Section, &t.Runs, &t.Cost)
		return t, err
	}, st.sql+` GROUP BY section`, st.args...)
}

// OpenRuns returns the runs that have not ended.
func (s *Store) OpenRuns(ctx context.Context) ([]run.Record, error) {
	return database.Collect(ctx, s.db.Reader, scanRun, `SELECT record FROM runs WHERE ended = 0 ORDER BY created`)
}

// Busy selects the open runs that do not wait for a person.
func Busy() Query { return Query{Statuses: []belay.Status{belay.Pending, belay.Running}} }

// ToCheck returns the busy runs whose [run.Record.CheckAt] has come.
func (s *Store) ToCheck(ctx context.Context, now time.Time) ([]run.Record, error) {
	st := s.selecting("record", Busy())
	st.sql += ` AND check_at <= ` + st.bind(now.UnixNano())
	return database.Collect(ctx, s.db.Reader, scanRun, st.sql, st.args...)
}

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
