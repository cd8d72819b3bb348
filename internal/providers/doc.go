// Package providers holds one package for each outside system, and the
// conformance suites that those of a kind must all pass.
package providers
