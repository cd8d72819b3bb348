package belay

import (
	"encoding/json"
	"fmt"
	"time"
)

// An Event is one entry in a run's log.
type Event struct {
	// Seq counts from 1 without gaps.
	Seq  int64  `json:"seq"`
	Run  string `json:"run"`
	Turn int    `json:"turn"`
	// Step is 0 for an event that belongs to no step.
	Step int       `json:"step"`
	Type string    `json:"type"`
	Time time.Time `json:"time"`
	// Data is the value that goes with Type. Switch on its Go type, and ignore
	// those that you do not know.
	Data EventData `json:"data"`
}

// EventData is the content of an event.
type EventData interface {
	// EventType returns the name that the content has in the log.
	EventType() string
}

// UnmarshalJSON gives Data the Go type that the event's type names.
func (e *Event) UnmarshalJSON(text []byte) error {
	type plain Event
	wire := struct {
		*plain
		Data json.RawMessage `json:"data"`
	}{plain: (*plain)(e)}
	if err := json.Unmarshal(text, &wire); err != nil {
		return err
	}
	decode, ok := decoders[e.Type]
	if !ok {
		e.Data = unknownData{e.Type, wire.Data}
		return nil
	}
	var err error
	if e.Data, err = decode(wire.Data); err != nil {
		return fmt.Errorf("decode %s event: %w", e.Type, err)
	}
	return nil
}

var decoders = map[string]func([]byte) (EventData, error){
	RunStarted{}.EventType():       decodeAs[RunStarted],
	Message{}.EventType():          decodeAs[Message],
	TextDelta{}.EventType():        decodeAs[TextDelta],
	ReasoningDelta{}.EventType():   decodeAs[ReasoningDelta],
	ToolCall{}.EventType():         decodeAs[ToolCall],
	ToolProgress{}.EventType():     decodeAs[ToolProgress],
	ToolResult{}.EventType():       decodeAs[ToolResult],
	StepDiscarded{}.EventType():    decodeAs[StepDiscarded],
	Usage{}.EventType():            decodeAs[Usage],
	ContextCompacted{}.EventType(): decodeAs[ContextCompacted],
	RequestRepaired{}.EventType():  decodeAs[RequestRepaired],
	Checkpoint{}.EventType():       decodeAs[Checkpoint],
	RunRewound{}.EventType():       decodeAs[RunRewound],
	RunFinished{}.EventType():      decodeAs[RunFinished],
	RunWaiting{}.EventType():       decodeAs[RunWaiting],
	RunChanged{}.EventType():       decodeAs[RunChanged],
	InputRequested{}.EventType():   decodeAs[InputRequested],
	InputReceived{}.EventType():    decodeAs[InputReceived],
	SignalIgnored{}.EventType():    decodeAs[SignalIgnored],
	HookCall{}.EventType():         decodeAs[HookCall],
	HookResult{}.EventType():       decodeAs[HookResult],
	Custom{}.EventType():           decodeAs[Custom],
	Verdict{}.EventType():          decodeAs[Verdict],
	ChildStarted{}.EventType():     decodeAs[ChildStarted],
	ChildFinished{}.EventType():    decodeAs[ChildFinished],
	HostReached{}.EventType():      decodeAs[HostReached],
	HostRefused{}.EventType():      decodeAs[HostRefused],
	AccessGranted{}.EventType():    decodeAs[AccessGranted],
	ServiceStarted{}.EventType():   decodeAs[ServiceStarted],
	MachineAcquired{}.EventType():  decodeAs[MachineAcquired],
	MachineReleased{}.EventType():  decodeAs[MachineReleased],
	Edited{}.EventType():           decodeAs[Edited],
}

func decodeAs[T EventData](text []byte) (EventData, error) {
	var data T
	err := json.Unmarshal(text, &data)
	return data, err
}

// unknownData carries an event of a later version through unchanged.
type unknownData struct {
	name string
	json.RawMessage
}

func (d unknownData) EventType() string { return d.name }
