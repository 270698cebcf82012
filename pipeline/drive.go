package pipeline

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
)

// A driver is the goroutine that carries a run out, while the caller of Run only
// waits. Waking another thread costs as much as many stages do, so the driver itself
// calls each stage that the request could not go on without. If such a stage overruns
// the deadline, the caller takes the run back and leaves the driver behind with it.
type driver struct {
	call   func()        // r.drive, bound once so that starting it allocates nothing
	exited chan struct{} // has room for the one signal

	// owner guards the run. The driver holds it except while it is in a stage.
	owner     sync.Mutex
	inStage   *step
	abandoned bool
	answer    *Page
	failure   error
}

// supervise returns the driver's answer, or an error as soon as the deadline passes.
func (r *run) supervise() (*Page, error) {
	r.owner.Lock() // for the driver
	go r.call()
	exited := false
	select {
	case <-r.exited:
		exited = true
	case <-r.ctx.Done(): // a driver that is not in a stage sees this too
	}
	r.owner.Lock()
	defer r.owner.Unlock()
	if s := r.inStage; s != nil {
		r.abandoned = true
		return nil, cmp.Or[error](r.await([]*step{s}), &StageError{Stage: s.name, Err: r.ctx.Err()})
	}
	if !exited {
		<-r.exited
	}
	return r.answer, r.failure
}

func (r *run) drive() {
	growStack(0)
	defer func() {
		if v := recover(); v != nil {
			r.failure = &PanicError{fmt.Sprint(v), debug.Stack()}
		}
		r.owner.Unlock()
		r.exited <- struct{}{}
	}()
	r.failure = errGoexit
	r.answer, r.failure = r.execute()
}

// callDirectly calls a stage on the driver's goroutine. It does not return if the stage
// ends that goroutine, or the run is taken back meanwhile.
func (r *run) callDirectly(t *task) {
	r.inStage = t.step
	func() {
		r.owner.Unlock()
		defer r.owner.Lock()
		t.invoke()
	}()
	if r.abandoned {
		runtime.Goexit()
	}
	r.inStage = nil
}
