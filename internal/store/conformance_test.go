package store_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/database"
	"github.com/belay/belay/internal/testkit"
)

// conform holds a back end to what the rest of Belay relies on. Fresh returns an empty store.
func conform(t *testing.T, fresh func(*testing.T) store.Location) {
	t.Helper()
	for name, test := range map[string]func(*testing.T, store.Location){
		"a committed step is not done again":               committedStepIsNotDoneAgain,
		"a later attempt fences off an earlier":            laterAttemptFencesOffEarlier,
		"the next step discards its predecessor":           nextStepDiscardsItsPredecessor,
		"a message in the last step keeps the run open":    messageDuringTheLastStepKeepsTheRunOpen,
		"runs are found by prefix":                         findByPrefix,
		"runs are listed, and keep what is said of them":   runsAreListed,
		"runs are found by their words":                    runsAreSearched,
		"no host is given more runs than it takes":         placementsKeepToCapacity,
		"a family loses no update":                         familyLosesNoUpdate,
		"objects are kept until they are swept":            objectsAreKeptUntilSwept,
		"a sweep and a hold exclude each other":            sweepAndHoldExcludeEachOther,
		"a watcher hears of another's change":              watcherHearsOfAnothersChange,
		"many open at once, and a newer format is refused": manyOpenAtOnce,
		"runs at work are not checked":                     runsAtWorkAreNotChecked,
	} {
		t.Run(name, func(t *testing.T) { test(t, fresh(t)) })
	}
}

func TestSQLite(t *testing.T) {
	conform(t, func(t *testing.T) store.Location {
		return store.Location{Dir: filepath.Join(t.TempDir(), "odd ?#% name")}
	})
}

func TestPostgreSQLAndS3(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "belay")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	postgres, s3 := testkit.StartPostgres(t), testkit.StartS3(t, os.Environ()...)
	fresh := func(t *testing.T) store.Location {
		name := "d" + text.NewID()
		testkit.Check(t, postgres.Exec("postgres", "CREATE DATABASE "+name))
		return store.Location{Database: postgres.URL(name), Bucket: "http://" + s3.Address + "/belay/" + name}
	}
	conform(t, fresh)

	t.Run("another bucket is refused", func(t *testing.T) {
		at := fresh(t)
		testkit.Check(t, open(t, at).Probe(t.Context()))
		_, err := open(t, store.Location{Database: at.Database, Bucket: at.Bucket + "-other"}).Objects.Delete(t.Context(), nil)
		testkit.Fails(t, err, "not the one that has this database's objects")
		_, err = open(t, store.Location{Database: fresh(t).Database, Bucket: at.Bucket}).Objects.Delete(t.Context(), nil)
		testkit.Fails(t, err, "the objects of another database")
	})
	t.Run("a restart is waited out, and voids a hold", func(t *testing.T) {
		s := open(t, fresh(t))
		create(t, s, "r")
		attempt := begin(t, s, 1)
		held, release, err := s.Objects.Hold(t.Context())
		testkit.Check(t, err)
		defer release()
		postgres.Kill()
		appended := make(chan error)
		go func() { appended <- attempt.append(t.Context(), belay.TextDelta{}) }()
		postgres.Start()
		testkit.Check(t, <-appended)
		_, err = attempt.commit(held, digest.Hash{}, run.Effects{})
		testkit.Fails(t, err, "held the store was lost")
		batch := s.Objects.NewBatch()
		_, _ = batch.Put(held, []byte("swept meanwhile, for all we know"))
		testkit.Fails(t, batch.Flush(database.WithLockOf(t.Context(), held)), "held the store was lost")
		testkit.Equal(t, "log", log(t, s), []string{"1 0 run.started", "2 1 text.delta"})
	})
}

func open(t *testing.T, at store.Location) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), at)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, s.Close()) })
	return s
}

func runsAreListed(t *testing.T, at store.Location) {
	s, ctx := open(t, at), t.Context()
	for _, id := range []string{"a", "B_1", "Bx1", "r"} {
		create(t, s, id)
	}
	_, err := begin(t, s, 1).commit(ctx, digest.Hash{}, run.Effects{
		Finished: &belay.RunFinished{Status: belay.Failed, Reason: "\x00"},
		Events:   []belay.EventData{belay.Usage{InputTokens: 1 << 40, CostUSD: new(0.5)}, belay.Checkpoint{State: digest.Hash{1}.String()}},
	})
	testkit.Check(t, err)
	list := func(q store.Query) (ids string) {
		runs, err := s.Runs(ctx, q)
		testkit.Check(t, err)
		for _, rec := range runs {
			ids += rec.ID + " "
		}
		return ids
	}
	from, err := s.Run(ctx, "Bx1")
	testkit.Check(t, err)
	testkit.Equal(t, "lists", []string{
		list(store.Query{Limit: 3}), list(store.Query{Words: "b 1"}), list(store.Query{Statuses: []belay.Status{belay.Failed}}), list(store.Query{Created: from.Created, ID: from.ID}),
	}, []string{"r Bx1 B_1 ", "B_1 ", "r ", "B_1 a "})

	checkpoints, err := s.Checkpoints(ctx, "r")
	testkit.Check(t, errors.Join(err, s.AddFeedback(ctx, "r", belay.Feedback{Rating: 1}), s.AddFeedback(ctx, "r", belay.Feedback{Rating: 2}), s.SetCursor(ctx, "r", "o", 1)))
	testkit.Equal(t, "checkpoints", checkpoints, []run.Checkpoint{{Run: "r", State: digest.Hash{1}, Step: 1, Seq: 3, Tokens: 1 << 40, Context: 1 << 40, CostUSD: new(0.5)}})
	feedback, feedbackErr := s.Feedback(ctx, "r")
	unobserved, err := s.Unobserved(ctx)
	testkit.Check(t, errors.Join(feedbackErr, err, s.Remove(ctx, "r")))
	testkit.Equal(t, "the last rating, and runs with events owed", [2]int{feedback[1].Rating, len(unobserved)}, [2]int{2, 1})
	counts, err := s.CountByStatus(ctx)
	testkit.Check(t, err)
	testkit.Equal(t, "counts", counts, []store.StatusCount{{Status: belay.Pending, Runs: 3}})
}

func runsAreSearched(t *testing.T, at store.Location) {
	s, ctx := open(t, at), t.Context()
	for id, events := range map[string][]belay.EventData{
		"fix":  {belay.RunStarted{Dir: "/srv/billing"}, belay.Message{Text: "Fix the rounding bug in the invoice export. " + strings.Repeat("Take care. ", 900) + "Zürich 发票导出"}},
		"port": {belay.RunStarted{}, belay.Message{Text: "Port the invoice_tests"}, belay.RunFinished{Status: belay.Completed, Output: "It's a banker's tie."}},
	} {
		_, err := s.Create(ctx, run.Record{Run: belay.Run{ID: id}}, events, nil)
		testkit.Check(t, err)
	}
	find := func(words string) string {
		runs, err := s.Runs(ctx, store.Query{Words: words})
		testkit.Check(t, err)
		var ids []string
		for _, rec := range runs {
			ids = append(ids, rec.ID)
		}
		slices.Sort(ids)
		return strings.Join(ids, " ")
	}
	for words, want := range map[string]string{
		"rounding invoice": "fix", "INV": "fix port", "ZÜRICH": "fix", "导出": "fix", "billing": "fix", "banker's": "port", "tests": "port", "port tie": "port",
		"rounding tie": "", "voice": "", `"fix" OR port*`: "", "fix & !port": "", `'); --\`: "", "%": "", "\x00\xff": "",
	} {
		testkit.Equal(t, "a search for "+words, find(words), want)
	}
	testkit.Check(t, s.Remove(ctx, "port"))
	testkit.Equal(t, "after a removal", find("invoice"), "fix")
}

// Children's spend goes up to their parent while its pauses come down to them, each through a store of its own.
func familyLosesNoUpdate(t *testing.T, at store.Location) {
	const children, rounds = 4, 20
	s, ctx := open(t, at), t.Context()
	create(t, s, "r")
	var newChildren []run.NewChild
	for i := range children {
		newChildren = append(newChildren, run.NewChild{Record: run.Record{Run: belay.Run{ID: fmt.Sprint("c", i), Parent: "r", Relation: belay.Delegate}}})
	}
	first := begin(t, s, 1)
	_, err := first.commit(ctx, digest.Hash{}, run.Effects{NewChildren: newChildren, Next: step.CallModel(2)})
	testkit.Check(t, err)

	var group errgroup.Group
	for _, child := range newChildren {
		attempt, err := tryBegin(ctx, open(t, at), step.ID{Run: child.Record.ID, Epoch: 1, Number: 1})
		testkit.Check(t, err)
		for range rounds {
			group.Go(func() error { return attempt.append(ctx, belay.Usage{InputTokens: 1}) })
			group.Go(func() error {
				return first.apply(ctx, run.Steer{AsRead: first.Record, Order: run.Order{Pause: true}})
			})
		}
	}
	testkit.Check(t, group.Wait())
	parent, parentErr := s.Run(ctx, "r")
	descendants, err := s.OpenDescendants(ctx, "r")
	testkit.Check(t, errors.Join(parentErr, err))
	testkit.Equal(t, "the parent's spend, and its descendants", [2]int{int(parent.Usage.InputTokens), descendants}, [2]int{children * rounds, children})
}

func objectsAreKeptUntilSwept(t *testing.T, at store.Location) {
	s, ctx := open(t, at), t.Context()
	large, orphan := make([]byte, 1<<20), make([]byte, 1<<19)
	rand.Read(large)
	rand.Read(orphan)
	contents := [][]byte{{}, []byte("small"), bytes.Repeat([]byte("squeezed"), 1000), large}
	batch := s.Objects.NewBatch()
	var hashes []digest.Hash
	for _, content := range contents {
		hash, err := batch.Put(ctx, content)
		testkit.Check(t, err)
		hashes = append(hashes, hash)
	}
	_, err := s.Objects.NewBatch().Put(ctx, orphan) // as a crash leaves it
	testkit.Check(t, errors.Join(err, batch.Flush(ctx), s.Objects.KeepUpload(ctx, hashes[1])))
	uploads, err := s.Objects.Uploads(ctx)
	testkit.Check(t, err)
	testkit.Equal(t, "uploads", uploads, hashes[1:2])

	before, _ := s.Objects.Generation(ctx)
	freed, err := s.Objects.Delete(ctx, nil)
	testkit.Check(t, err)
	testkit.Equal(t, "bytes of the orphan", freed, int64(len(orphan)+1))
	for i, hash := range hashes {
		got, err := s.Objects.Get(ctx, hash)
		testkit.Check(t, err)
		testkit.Equal(t, "content matches", bytes.Equal(got, contents[i]), true)
	}

	freed, err = s.Objects.Delete(ctx, hashes[3:])
	testkit.Check(t, errors.Join(err, s.Shrink(ctx, true)))
	after, _ := s.Objects.Generation(ctx)
	_, err = s.Objects.Get(ctx, hashes[3])
	testkit.Equal(t, "it is freed, missing, and in a new generation", [3]bool{freed > 1<<20, errors.Is(err, cas.ErrDamaged), after != before}, [3]bool{true, true, true})
}

func sweepAndHoldExcludeEachOther(t *testing.T, at store.Location) {
	worker, sweeper := open(t, at), open(t, at)
	type locker func(context.Context) (context.Context, func(), error)
	for _, pair := range [][2]locker{{worker.Objects.Hold, sweeper.Objects.Exclude}, {sweeper.Objects.Exclude, worker.Objects.Hold}} {
		_, release, err := pair[0](t.Context())
		testkit.Check(t, err)
		brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		_, _, err = pair[1](brief)
		cancel()
		testkit.Equal(t, "the second had to wait", errors.Is(err, context.DeadlineExceeded), true)
		release()
		_, release, err = pair[1](t.Context())
		testkit.Check(t, err)
		release()
	}
}

func watcherHearsOfAnothersChange(t *testing.T, at store.Location) {
	watcher, worker := open(t, at), open(t, at)
	create(t, worker, "r")
	attempt := begin(t, worker, 1)
	go func() { _ = attempt.append(t.Context(), belay.TextDelta{}) }()
	_, err := watcher.Until(t.Context(), attempt.Record, func(rec run.Record) bool { return rec.Seq == 2 })
	testkit.Check(t, err)
	if at.Database != "" {
		changed := watcher.Changed("r")
		testkit.Until(t, "PostgreSQL passes a change on", func() bool {
			testkit.Check(t, attempt.append(t.Context(), belay.TextDelta{}))
			select {
			case <-changed:
				return true
			default:
				return false
			}
		})
	}
}

func runsAtWorkAreNotChecked(t *testing.T, at store.Location) {
	s := open(t, at)
	create(t, s, "r")
	toCheck := func(after time.Duration) int {
		runs, err := s.ToCheck(t.Context(), time.Now().Add(after))
		testkit.Check(t, err)
		return len(runs)
	}
	testkit.Equal(t, "before its first step", toCheck(0), 1)
	attempt := begin(t, s, 1)
	testkit.Equal(t, "during it", toCheck(time.Minute), 0)
	testkit.Equal(t, "after a long silence", toCheck(time.Hour), 1)
	_, err := s.Apply(t.Context(), "r", run.Steer{AsRead: attempt.Record, Order: run.Order{Retry: true}}, nil)
	testkit.Check(t, err)
	testkit.Equal(t, "with an order that it may not have heard", toCheck(0), 1)
}

func manyOpenAtOnce(t *testing.T, at store.Location) {
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			s, err := store.Open(t.Context(), at)
			if err == nil {
				err = s.Close()
			}
			return err
		})
	}
	testkit.Check(t, group.Wait())

	driver, address := "pgx", at.Database
	if address == "" {
		driver, address = "sqlite", (&url.URL{Scheme: "file", Path: filepath.Join(at.Dir, "store.db")}).String()
	}
	db, err := sql.Open(driver, address)
	testkit.Check(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, true)`)
	testkit.Check(t, err)
	_, err = store.Open(t.Context(), at)
	testkit.Fails(t, err, "format 999", "upgrade belay")
}

func placementsKeepToCapacity(t *testing.T, at store.Location) {
	ctx, s := t.Context(), open(t, at)
	hosts := []belay.Host{{Name: "a", Capacity: 1}, {Name: "b", Capacity: 2}}
	var reserving sync.WaitGroup
	for i := range 6 {
		id := fmt.Sprint("r", i)
		_, err := s.Create(ctx, run.Record{Run: belay.Run{ID: id}}, nil, nil)
		testkit.Check(t, err)
		for _, key := range []string{id + "-1", id + "-2"} {
			reserving.Go(func() {
				_, _ = s.Placements.Reserve(ctx, store.Placement{Machine: belay.Machine{Key: key}, Run: id}, hosts)
			})
		}
	}
	reserving.Wait()
	all, err := s.Placements.All(ctx)
	testkit.Check(t, err)
	runs, taken := map[string]bool{}, ""
	for _, p := range all {
		runs[p.Run], taken = true, taken+p.Host
	}
	testkit.Equal(t, "the hosts, and the runs that have one", fmt.Sprint(taken, len(runs)), "bab3")

	// One that is used again after it was found idle stays.
	testkit.Check(t, s.Placements.MarkUsed(ctx, all[0].Key))
	late, lateErr := s.Placements.Release(ctx, all[0].Key, "idle", all[0].Used)
	idle, idleErr := s.Placements.Release(ctx, all[1].Key, "idle", all[1].Used)
	usable, err := s.Placements.SetMachine(ctx, all[1].Machine)
	testkit.Check(t, errors.Join(lateErr, idleErr, err))
	testkit.Equal(t, "released, released and usable", [3]bool{late, idle, usable}, [3]bool{false, true, false})
}
