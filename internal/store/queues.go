package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/store/database"
)

// Queues is what the workers of task queues share.
type Queues struct{ db *database.DB }

// An Offer is what the workers of a task queue can do.
type Offer struct {
	Environments map[string]EnvironmentOffer `json:"environments"`
	Tools        []string                    `json:"tools"`
	// Variables holds the worker's fingerprints of its environment variables.
	Variables map[string]string `json:"variables"`
}

// An EnvironmentOffer describes one registered environment.
type EnvironmentOffer struct {
	belay.Capabilities
	// Problem says why the environment cannot work. It is empty if it can.
	Problem string `json:"problem,omitempty"`
	// Configured says that it comes from the config file, which may have changed since.
	Configured bool `json:"configured,omitempty"`
}

// SetOffer records what a queue's workers can do.
func (q Queues) SetOffer(ctx context.Context, queue string, offer Offer) error {
	record, err := json.Marshal(offer)
	if err != nil {
		return err
	}
	return q.db.Exec(ctx, `INSERT INTO queues (name, offer) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET offer = excluded.offer`, queue, string(record))
}

// Offer returns what a queue's workers can do.
func (q Queues) Offer(ctx context.Context, queue string) (Offer, error) {
	offers, err := database.Collect(ctx, q.db.Reader, database.ScanJSON[Offer], `SELECT offer FROM queues WHERE name = $1`, queue)
	if err != nil {
		return Offer{}, fmt.Errorf("read queue %s: %w", queue, err)
	}
	if len(offers) == 0 {
		return Offer{}, belay.Invalid("no worker has served the queue %.100q; start its worker first", queue)
	}
	return offers[0], nil
}

// TakeTurn reports whether the caller is the one of a cluster's workers to do a
// job now, which one is in each period.
func (q Queues) TakeTurn(ctx context.Context, job string, period time.Duration) bool {
	var taken []string
	err := q.db.Transact(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
		taken, err = database.Collect(ctx, tx, database.ScanValue[string], `
			INSERT INTO chores (name, period) VALUES ($1, $2)
			ON CONFLICT (name) DO UPDATE SET period = $2 WHERE chores.period != $2 RETURNING name`, job, time.Now().UTC().UnixNano()/int64(period))
		return err
	})
	return err == nil && len(taken) > 0
}
