// Package formattest holds a sample of every stored format, as each version wrote it,
// and the tests that today's code still opens them all. The data is generated.
//
// docs/internals/storage.md says what a change of format must do.
package formattest
