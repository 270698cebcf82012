// Package doctest checks the snippets and links of the manual against the code.
// docs/internals/testing.md has the rules.
package doctest
