//go:build !linux

package testcluster

import (
	"errors"
	"os"
	"os/exec"
)

// These let the tests that use a cluster be compiled and linted on any system.

func dieWithParent(cmd *exec.Cmd) { cmd.Err = errNeedsLinux }

func freeze(*os.Process, bool) error { return errNeedsLinux }

var errNeedsLinux = errors.New("a cluster needs Linux")
