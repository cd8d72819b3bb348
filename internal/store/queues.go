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

// TakeTurn reports whether the caller is the one of a queue's workers to
// reconcile it now, which one is in each period.
func (s *Store) TakeTurn(ctx context.Context, queue string, period time.Duration) (mine bool, _ error) {
	err := s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		turn := now().UnixNano() / int64(period)
		taken, err := collect(ctx, tx, scanValue[string], `UPDATE queues SET mended = $2 WHERE name = $1 AND mended != $2 RETURNING name`, queue, turn)
		mine = len(taken) > 0
		return err
	})
	return mine && err == nil, err
}
