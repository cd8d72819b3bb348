package belay_test

import (
	"encoding/json"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit"
)

type named struct {
	belay.Environment
	name string
}

func TestRegistry(t *testing.T) {
	var r belay.Registry
	testkit.Check(t, r.Register("b", named{name: "first"}))
	testkit.Check(t, r.Register("a", named{}))
	testkit.Fails(t, r.Register("b", named{}), "taken")
	testkit.Fails(t, r.Replace("c", named{}), `unknown environment "c"; the known ones are a, b`)
	testkit.Check(t, r.Replace("b", named{name: "second"}))

	env, err := r.Lookup("b")
	testkit.Check(t, err)
	testkit.Equal(t, "environment", env.(named).name, "second")
}

func TestUnknownEventPassesThrough(t *testing.T) {
	const line = `{"seq":1,"run":"r","turn":0,"step":0,"type":"from.the.future","time":"2026-01-02T03:04:05Z","data":{"a":[1]}}`
	var event belay.Event
	testkit.Check(t, json.Unmarshal([]byte(line), &event))
	again, err := json.Marshal(event)
	testkit.Check(t, err)
	testkit.Equal(t, "event", string(again), line)
}
