package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/belay/belay"
)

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
}

// SetOffer records what a queue's workers can do.
func (s *Store) SetOffer(ctx context.Context, queue string, offer Offer) error {
	record, err := json.Marshal(offer)
	if err != nil {
		return err
	}
	return s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO queues (name, offer) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET offer = excluded.offer`, queue, string(record))
		return err
	})
}

// Offer returns what a queue's workers can do.
func (s *Store) Offer(ctx context.Context, queue string) (Offer, error) {
	offers, err := collect(ctx, s.reader, scanJSON[Offer], `SELECT offer FROM queues WHERE name = $1`, queue)
	if err != nil {
		return Offer{}, fmt.Errorf("read queue %s: %w", queue, err)
	}
	if len(offers) == 0 {
		return Offer{}, belay.Invalid("no worker has served the queue %.100q; start its worker first", queue)
	}
	return offers[0], nil
}

// TakeTurn reports whether the caller is the one of a cluster's workers to do a
// chore now, which one is in each period.
func (s *Store) TakeTurn(ctx context.Context, chore string, period time.Duration) bool {
	var taken []string
	err := s.transact(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
		taken, err = collect(ctx, tx, scanValue[string], `
			INSERT INTO chores (name, period) VALUES ($1, $2)
			ON CONFLICT (name) DO UPDATE SET period = $2 WHERE chores.period != $2 RETURNING name`, chore, now().UnixNano()/int64(period))
		return err
	})
	return err == nil && len(taken) > 0
}
