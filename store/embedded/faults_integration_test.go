//go:build integration

package embedded_test

import "testing"

// TestIntegrationFaults is TestFaults at full length. It is far slower with the
// race detector, under which Pebble records a stack trace at each read of a table.
func TestIntegrationFaults(t *testing.T) { runFaults(t, 2, 100_000) }

// TestIntegrationCrashes is TestCrashes with more seeds and more rounds.
func TestIntegrationCrashes(t *testing.T) {
	for seed := range uint64(5) {
		runCrashes(t, 2+seed, 30)
	}
}
