// Package belay holds the words that every part of Belay shares.
//
// A [Task] says what is asked. A [Run] is one durable execution of it, and its
// log is a sequence of [Event] values. Its commands execute in an
// [Environment].
//
// Package starter starts and watches runs, and package worker executes them.
package belay
