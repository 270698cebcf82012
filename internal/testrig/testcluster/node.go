package testcluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Node is one Cassandra process and its data.
type Node struct {
	Addr string // "ip:port" for CQL; the node advertises the same
	Rack string

	run, dir string
	env      []string

	mu      sync.Mutex
	process *os.Process // nil once killed
	exited  chan struct{}
	paused  bool
}

func (n *Node) ip() string {
	ip, _, _ := strings.Cut(n.Addr, ":")
	return ip
}

func (n *Node) start() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	out, err := os.Create(filepath.Join(n.dir, "log"))
	if err != nil {
		return err
	}
	defer out.Close()
	cmd := exec.Command(n.run, n.dir)
	cmd.Env = append(os.Environ(), n.env...)
	cmd.Stdout, cmd.Stderr = out, out
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", n.Addr, err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // a node never exits well; its log says why
	}()
	n.process, n.exited, n.paused = cmd.Process, exited, false
	return nil
}

func (n *Node) kill() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		_ = n.process.Kill() // fails only if it has exited
		<-n.exited
		n.process = nil
	}
}

func (n *Node) setPaused(paused bool) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process == nil {
		return fmt.Errorf("%s has been killed", n.Addr)
	}
	n.paused = paused
	return freeze(n.process, paused)
}

// active reports whether the test expects n to answer.
func (n *Node) active() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process != nil && !n.paused
}

func (n *Node) crashed() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	select {
	case <-n.exited:
		return n.process != nil
	default:
		return false
	}
}

// seesUp reads the failure detector's last word on a peer from the log, since no CQL
// table has it. A peer that restarts before it is missed stays up throughout.
func (n *Node) seesUp(peer *Node) bool {
	text, subject := n.log(), "/"+peer.ip()+":7000 is now "
	return strings.LastIndex(text, subject+"UP") > strings.LastIndex(text, subject+"DOWN")
}

func (n *Node) log() string {
	text, err := os.ReadFile(filepath.Join(n.dir, "log"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (n *Node) logTail() string {
	text := n.log()
	return text[max(0, len(text)-4096):]
}
