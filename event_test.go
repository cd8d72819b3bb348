package belay_test

import (
	"encoding/json"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit"
)

func TestUnknownEventPassesThrough(t *testing.T) {
	const line = `{"seq":1,"run":"r","turn":0,"step":0,"type":"from.the.future","time":"2026-01-02T03:04:05Z","data":{"a":[1]}}`
	var event belay.Event
	testkit.Check(t, json.Unmarshal([]byte(line), &event))
	again, err := json.Marshal(event)
	testkit.Check(t, err)
	testkit.Equal(t, "event", string(again), line)
}
