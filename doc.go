// Package belay holds the words that every part of Belay shares.
//
// A [Task] says what is asked. A [Run] is one durable execution of it, and its
// log is a sequence of [Event] values. Its commands execute in an
// [Environment]. A [Profile] sets the agent up, and a worker can give it a
// [Tool], a [Hook] or an [Observer] written in Go.
//
// Package starter starts and watches runs, and package worker executes them.
//
// Later releases add fields to structs, so write literals with keys. They add
// statuses, kinds and types of event, so ignore those that you do not know. The
// interfaces that you implement gain no methods, but [Files] and [EventData],
// which only Belay implements, may.
package belay
