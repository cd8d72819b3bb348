package store

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/database"
)

const (
	// maxWord is how many characters of a word count.
	maxWord = 40
	// One text adds words until they have maxAdded bytes, and a run has maxWords at most.
	maxAdded, maxWords = 64 << 10, 512 << 10
)

// wordsOf splits a text at all but letters and digits, and returns each word once, in lower case. Both
// databases index just these, so they find the same. In a script with no spaces, each character is a word.
func wordsOf(text string) (words []string) {
	var word []rune
	seen, size := map[string]bool{"": true}, 0
	end := func() {
		if w := string(word); !seen[w] {
			seen[w], words, size = true, append(words, w), size+len(w)+1
		}
		word = word[:0]
	}
	for _, r := range text + " " {
		switch {
		case size >= maxAdded:
			return words
		case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai):
			end()
			word = append(word, r)
			end()
		case !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark):
			end()
		case len(word) < maxWord:
			word = append(word, unicode.ToLower(r))
		}
	}
	return words
}

// indexEvent makes a run found by what an event adds to it: its name, what it was told, or its answer.
func indexEvent(ctx context.Context, tx *sql.Tx, rec run.Record, event belay.Event) error {
	switch data := event.Data.(type) {
	case belay.RunStarted:
		for key, value := range rec.Labels {
			if _, err := tx.ExecContext(ctx, `INSERT INTO labels (key, value, run) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, key, value, rec.ID); err != nil {
				return err
			}
		}
		return addWords(ctx, tx, rec.ID, rec.ID+" "+data.Task+" "+data.Dir)
	case belay.Message:
		if event.Step == 0 || data.By != "" { // and not Belay's own notes
			return addWords(ctx, tx, rec.ID, data.Text)
		}
	case belay.RunFinished:
		return addWords(ctx, tx, rec.ID, data.Output)
	}
	return nil
}

func addWords(ctx context.Context, tx *sql.Tx, id, text string) error {
	stored, err := database.Collect(ctx, tx, database.ScanValue[string], `SELECT words FROM words WHERE run = $1`, id)
	known := strings.Join(stored, "")
	if err != nil || len(known) > maxWords-maxAdded {
		return err
	}
	all := append(strings.Fields(known), wordsOf(text)...)
	slices.Sort(all)
	if words := strings.Join(slices.Compact(all), " "); words != known {
		_, err = tx.ExecContext(ctx, `INSERT INTO words (run, words) VALUES ($1, $2) ON CONFLICT (run) DO UPDATE SET words = excluded.words`, id, words)
	}
	return err
}

// indexOld indexes the runs that an earlier release has stored or has ended, by their tasks and their latest answers.
func (s *Store) indexOld(ctx context.Context) error {
	for {
		old, err := database.Collect(ctx, s.db.Reader, database.ScanValue[string], `SELECT id FROM runs WHERE section = '' OR section IN ('running', 'needs_you') AND finished = 0 AND ended = 1 LIMIT 200`)
		if err != nil || len(old) == 0 {
			return err
		}
		for _, id := range old {
			opening, _ := s.Events(ctx, id, 0) // a damaged log is no reason not to open the store
			if err := s.db.Transact(ctx, func(ctx context.Context, tx *sql.Tx) error { return s.indexRun(ctx, tx, id, opening) }); err != nil {
				return err
			}
		}
	}
}

func (s *Store) indexRun(ctx context.Context, tx *sql.Tx, id string, opening []belay.Event) error {
	rec, err := lockRun(ctx, s.db, tx, id)
	if err != nil {
		_, err = tx.ExecContext(ctx, `UPDATE runs SET section = $2 WHERE id = $1`, id, run.Failed) // it is damaged, or has just been removed
		return err
	}
	for _, event := range append(opening, belay.Event{Data: belay.RunFinished{Output: rec.Output}}) {
		if err := indexEvent(ctx, tx, rec, event); err != nil {
			return err
		}
	}
	return saveRun(ctx, tx, rec)
}
