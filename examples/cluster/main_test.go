package main

import (
	"bytes"
	"os"
	"testing"
)

func TestTheProgramIsAtMostFortyLines(t *testing.T) {
	source, err := os.ReadFile("main.go")
	if err != nil {
		t.Fatal(err)
	}
	if lines := bytes.Count(source, []byte("\n")); lines > 40 {
		t.Errorf("main.go has %d lines", lines)
	}
}
